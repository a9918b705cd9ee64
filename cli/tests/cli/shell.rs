//! A folder to run commands in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hcq_test_support::{Outcome, Skip, program};
use serde_json::Value;

/// Comes before every Python script.
const PRELUDE: &str = r#"
import numpy as np, onnx, onnx.parser
def save_model(path, text):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> graph' + text), path)
"#;

/// It starts with the demo's two recordings.
pub struct Shell(tempfile::TempDir);

impl Shell {
    pub fn new() -> Self {
        let (shell, demo) =
            (Self(tempfile::tempdir().unwrap()), Path::new(env!("CARGO_MANIFEST_DIR")).join("demo"));
        for name in ["a630.hcq", "gfx1200.hcq"] {
            fs::copy(demo.join(name), shell.path(name)).unwrap();
        }
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hcq"));
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub fn succeeds(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "hcq {arguments}: {out}{errors}");
        out
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{arguments} --json"))).unwrap()
    }

    pub fn fails(&self, arguments: &str, words: &str) {
        exits(&mut self.command(arguments), 1, words);
    }

    pub fn python(&self, script: &str) -> Outcome {
        let run = |script: &str| {
            Ok(program("python3")?.arg("-c").arg(script).current_dir(&self.0).output().unwrap())
        };
        let output = run(&format!("{PRELUDE}{script}"))?;
        if !output.status.success() && !run(PRELUDE)?.status.success() {
            return Err(Skip("python3 lacks numpy or onnx".into()));
        }
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

pub fn exits(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && errors.contains(words),
        "{command:?}: {}: {errors}",
        output.status
    );
}

pub fn attached(kind: &str) -> Outcome {
    let listing = hcq::devices().into_iter().find(|listing| listing.name.starts_with(kind));
    listing.unwrap().status.map(drop).map_err(Skip)
}
