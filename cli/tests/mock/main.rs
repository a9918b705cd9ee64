//! `hcq mock`, with hcq's own libusb and ioctl layers and with other programs under it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use hcq_test_support::{Outcome, Skip, firmware, program, trials};
use serde_json::Value;

const HCQ: &str = env!("CARGO_BIN_EXE_hcq");

fn main() -> ExitCode {
    hcq_test_support::run(trials![
        selftest_passes_through_ioctls,
        selftest_passes_through_libusb,
        faults_of_the_cable_come_through_libusb,
        a_hung_kernel_times_out_through_libusb,
        a_lost_context_comes_through_ioctls,
        only_the_named_mocks_are_attached,
        other_programs_keep_their_output_and_status,
        a_complaint_fails_the_run_unless_it_is_tolerated,
        mistakes_are_refused_before_the_program_starts,
        the_library_may_lie_anywhere,
    ])
}

/// `cargo test` leaves it in a folder of its own, and not beside the binary.
fn library() -> PathBuf {
    let builds = fs::read_dir(Path::new(HCQ).with_file_name("build/hcq-stand-in")).unwrap();
    let files = builds.map(|build| build.unwrap().path().join("out/libhcq_stand_in.so"));
    files.max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok()).unwrap()
}

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
    report: Value,
}

impl Run {
    fn new(options: &str, command: &[&str]) -> Self {
        let mut hcq = Command::new(HCQ);
        hcq.env("HCQ_STAND_IN", library());
        Self::with(hcq, options, command)
    }

    fn with(mut hcq: Command, options: &str, command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let json = folder.path().join("report.json");
        hcq.arg("mock").args(options.split_whitespace()).arg("--json").arg(&json).arg("--").args(command);
        let output = hcq.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let report = fs::read(json).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap());
        Self { status: output.status.code().unwrap(), stdout, stderr, report }
    }

    #[track_caller]
    fn ends(self, status: i32, words: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(self.status == status && said.contains(words), "status {}:\n{said}", self.status);
        self
    }
}

/// A library can only take the place of one that is linked dynamically.
fn real_radeon_driver() -> Outcome {
    firmware()?;
    let libraries = program("ldd")?.arg(HCQ).output().unwrap().stdout;
    let dynamic = String::from_utf8_lossy(&libraries).contains("libusb-1.0");
    dynamic.then_some(()).ok_or_else(|| Skip("the build did not find the system's libusb".into()))
}

fn selftest(mocks: &str, device: &str, peer: &str) -> Outcome {
    let run = Run::new(mocks, &[HCQ, "selftest", "--device", device, "--peer", peer])
        .ends(0, " 0 failed, 0 skipped");
    let mocks = run.report["mocks"].as_array().unwrap();
    assert!(mocks.iter().filter(|mock| mock["counts"]["dispatches"].as_u64() > Some(0)).count() >= 2);
    assert!(mocks.iter().all(|mock| mock["tolerated"] == Value::Array(Vec::new())));
    Ok(())
}

fn selftest_passes_through_ioctls() -> Outcome {
    selftest("--device mock:a630", "kgsl", "kgsl")
}

fn selftest_passes_through_libusb() -> Outcome {
    real_radeon_driver()?;
    selftest("--device mock:gfx1200 --device mock:gfx1100", "amd", "amd:1")
}

fn faults_of_the_cable_come_through_libusb() -> Outcome {
    real_radeon_driver()?;
    for (option, words) in [("unplug=300", "unplugged"), ("stall=300", "timed out"), ("slow", "480")] {
        Run::new(&format!("--device mock:gfx1201,{option}"), &[HCQ, "selftest", "--device", "amd"])
            .ends(1, words);
    }
    Ok(())
}

fn a_hung_kernel_times_out_through_libusb() -> Outcome {
    real_radeon_driver()?;
    let command = [HCQ, "verify", "demo/gfx1200.hcq", "--device", "amd,timeout=0.5"];
    let run = Run::new("--device mock:gfx1200,hang=1", &command).ends(1, "timed out");
    assert_eq!(run.report["mocks"][0]["complaints"], Value::Array(Vec::new()));
    Ok(())
}

fn a_lost_context_comes_through_ioctls() -> Outcome {
    let command = [HCQ, "selftest", "--device", "kgsl", "--only", "exec_one_kernel"];
    Run::new("--device mock:a630,lose=1", &command).ends(1, "reset");
    Ok(())
}

fn only_the_named_mocks_are_attached() -> Outcome {
    real_radeon_driver()?;
    for (mocks, expected) in
        [("--device a630", &["kgsl"][..]), ("--device gfx1100 --device gfx1201", &["amd:0", "amd:1"])]
    {
        let listed: Vec<Value> =
            serde_json::from_str(&Run::new(mocks, &[HCQ, "devices", "--json"]).stdout).unwrap();
        let usable =
            listed.iter().filter(|row| row["usable"] == true).map(|row| row["name"].as_str().unwrap());
        let native: Vec<_> =
            usable.filter(|name| name.starts_with("amd") || name.starts_with("kgsl")).collect();
        assert_eq!(native, expected);
    }
    Ok(())
}

fn other_programs_keep_their_output_and_status() -> Outcome {
    let run = Run::new("--device a630", &["sh", "-c", "(read line < Cargo.toml; echo $line); exit 7"])
        .ends(7, "opened no mock");
    assert_eq!((run.stdout.as_str(), &run.report["status"]), ("[package]\n", &7.into()));
    Ok(())
}

fn a_complaint_fails_the_run_unless_it_is_tolerated() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let careless = &format!("{}/careless", folder.path().display());
    assert!(
        program("cc")?.args(["tests/mock/careless.c", "-ldl", "-o", careless]).status().unwrap().success()
    );

    let strict =
        Run::new("--device gfx1200 --tolerate tinygrad", &[careless]).ends(1, "objects to bridge-protocol");
    let mock = &strict.report["mocks"][0];
    assert_eq!((&strict.report["status"], &mock["counts"]["transfers"]), (&0.into(), &1.into()));
    assert_eq!(mock["complaints"][0]["rule"], "bridge-protocol");
    Run::new("--device gfx1200 --tolerate bridge-protocol", &[careless])
        .ends(0, "tolerated bridge-protocol (1x)");
    Run::new("--device gfx1200", &[careless, "crash"]).ends(128 + 9, "bulk OUT of 4 bytes");
    Ok(())
}

fn mistakes_are_refused_before_the_program_starts() -> Outcome {
    for (options, status, words) in [
        ("", 2, "--device"),
        ("--device webgpu", 1, "the mocks are a630, gfx1100, gfx1200, gfx1201"),
        ("--device mock:a630,fast", 1, "no option \"fast\""),
        ("--device mock:gfx1200 --tolerate all", 1, "tinygrad or rules joined by +"),
        ("--device mock:a630 --device mock:a630", 1, "only one GPU"),
        (&"--device gfx1100 ".repeat(17), 1, "at most 16"),
    ] {
        assert_eq!(Run::new(options, &["echo", "started"]).ends(status, words).stdout, "");
    }
    Run::new("--device a630", &["no-such-program"]).ends(1, "cannot run no-such-program");
    Ok(())
}

fn the_library_may_lie_anywhere() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let moved = folder.path().join("a name: with separators.so");
    let run = || {
        let mut hcq = Command::new(HCQ);
        hcq.env("HCQ_STAND_IN", &moved);
        Run::with(hcq, "--device a630", &["sh", "-c", "exec 3< /dev/kgsl-3d0"])
    };
    run().ends(1, "cargo build --release -p hcq-stand-in");
    fs::copy(library(), &moved).unwrap();
    run().ends(0, "");
    Ok(())
}
