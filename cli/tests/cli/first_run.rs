//! What helps on a machine where hcq has never run.

use std::fs;
use std::process::{Command, Stdio};

use hcq_test_support::{Outcome, Trial, trials};
use serde_json::Value;

use crate::shell::Shell;

pub fn trials() -> Vec<Trial> {
    trials![a_report_pinpoints_a_fault, missing_parts_come_with_their_remedy, ctrl_c_stops_it_cleanly]
}

fn a_report_pinpoints_a_fault() -> Outcome {
    let shell = Shell::new();
    let report = |options: &str, words: &str| {
        shell.fails(&format!("selftest --report r.json --device {options}"), words);
        let report: Value = serde_json::from_slice(&fs::read(shell.path("r.json")).unwrap()).unwrap();
        let first =
            report["tests"].as_array().unwrap().iter().find(|test| test["result"] == "failed").unwrap();
        [first["name"].to_string(), first["detail"].to_string(), report["last_traffic"].to_string()]
    };
    let [step, _, traffic] = report("mock:gfx1200,unplug=400", "unplugged");
    assert!(
        step.contains("open") && traffic.contains("Ok(())") && traffic.contains("Err(Unplugged)"),
        "{traffic}"
    );
    let [step, reason, traffic] = report("mock:a630,hang=1 --only exec_one --patience 1", "did not end");
    assert!(
        step.contains("exec_one") && reason.contains("did not end") && traffic.contains("GPU_COMMAND"),
        "{traffic}"
    );
    Ok(())
}

fn missing_parts_come_with_their_remedy() -> Outcome {
    let shell = Shell::new();
    let listing =
        String::from_utf8(shell.command("devices").env("PATH", "").output().unwrap().stdout).unwrap();
    assert!(
        listing.contains("apt install clang-19") && listing.contains("pip install tinymesa"),
        "{listing}"
    );
    assert!(shell.succeeds("devices --udev-rule").contains("add1"));
    assert!(shell.succeeds("completions bash").contains("--fallback-device"));
    shell.fails("run a630.hcq --device mock:a360", "did you mean \"mock:a630\"?");
    Ok(())
}

fn ctrl_c_stops_it_cleanly() -> Outcome {
    let shell = Shell::new();
    let mut bench = shell.command("bench gfx1200.hcq --device mock:gfx1200 --frames 1000000");
    let mut bench = bench.env("RUST_LOG", "hcq_amdgpu=info").stderr(Stdio::piped()).spawn().unwrap();
    // The first byte of the log shows that it listens.
    std::io::Read::read_exact(bench.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    Command::new("/bin/sh").args(["-c", &format!("kill -INT {}", bench.id())]).status().unwrap();
    let output = bench.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(!String::from_utf8_lossy(&output.stderr).contains("not shut down"));
    Ok(())
}
