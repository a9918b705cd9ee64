//! `hcq drive`

use std::fs;

use hcq_test_support::{Outcome, Trial, model, trials};
use serde_json::Value;

use crate::shell::Shell;

pub fn trials() -> Vec<Trial> {
    trials![compiled_models_drive_with_no_compiler]
}

fn compiled_models_drive_with_no_compiler() -> Outcome {
    let shell = Shell::new();
    fs::copy(model("toy.onnx")?, shell.path("toy.onnx")).unwrap();
    shell.succeeds("compile toy.onnx --target a630 -o small.hcq");
    shell.succeeds("compile toy.onnx --target gfx1200 -o big.hcq");
    fs::write(shell.path("clip.nv12"), [7; 3 * 64 * 48]).unwrap();
    let drive = |arguments: &str| {
        let output = shell.command(&format!("drive {arguments} --json")).env("PATH", "").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        ["frames", "fallback_frames", "dropped"].map(|key| summary[key].as_u64().unwrap())
    };
    let both = "big.hcq --fallback small.hcq --fallback-device mock:a630 --frames 5";
    assert_eq!(drive("small.hcq -d mock:a630 --video clip.nv12 --size 64x32"), [3, 0, 0]);
    assert_eq!(drive("big.hcq -d mock:gfx1200 --warp-device mock:a630 --frames 4"), [4, 0, 0]);
    assert_eq!(drive(&format!("{both} -d mock:gfx1200 --wait")), [5, 0, 0]);
    assert_eq!(drive(&format!("{both} -d mock:gfx1200,unplug=300")), [5, 5, 0]);
    shell.fails(&format!("drive {both} -d mock:gfx1100 --wait"), "compiled for gfx1200");
    shell.fails("drive small.hcq -d mock:a630 --video clip.nv12", "no whole frames");
    Ok(())
}
