//! What works with nothing else installed.

use std::fs;

use hcq_test_support::{Outcome, Trial, trials};
use serde_json::json;

use crate::shell::{Shell, exits};

pub fn trials() -> Vec<Trial> {
    trials![
        the_demo_needs_no_compiler,
        devices_are_listed,
        usage_errors_exit_with_2,
        bench_counts_a_frame,
        selftest_reports_failures,
        inspect_shows_a_recording,
        bad_files_and_devices_are_named,
        a_closed_pipe_ends_it_quietly,
    ]
}

fn the_demo_needs_no_compiler() -> Outcome {
    let output = Shell::new().command("demo").env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("  ok: ").count(), 2);
    Ok(())
}

fn devices_are_listed() -> Outcome {
    let devices = Shell::new().json("devices");
    for kind in ["amd", "kgsl", "webgpu", "mock:a630", "mock:gfx1201"] {
        let row =
            devices.as_array().unwrap().iter().find(|row| row["name"].as_str().unwrap().starts_with(kind));
        assert_ne!(row.expect(kind)["detail"], "");
    }
    Ok(())
}

fn usage_errors_exit_with_2() -> Outcome {
    for (arguments, words) in [
        ("", "Usage"),
        ("compile m.onnx --target gfx900 -o m.hcq", "gfx1200"),
        ("compile m.onnx --target a630", "--output"),
        ("run m.onnx --shape x=1xbx3", "\"b\" is not a length"),
        ("bench a630.hcq --frames 0", "--frames"),
    ] {
        exits(&mut Shell::new().command(arguments), 2, words);
    }
    Ok(())
}

fn bench_counts_a_frame() -> Outcome {
    let shell = Shell::new();
    let radeon = shell.json("bench gfx1200.hcq --device mock:gfx1200 --frames 20 --trace trace.json");
    assert!(
        radeon["usb_transfers"].as_f64().unwrap() <= 20.0
            && radeon["open_usb_transfers"].as_u64().unwrap() <= 1400
    );
    assert!(fs::read_to_string(shell.path("trace.json")).unwrap().contains("Softmax classes"));
    let adreno = shell.json("bench a630.hcq --device mock:a630 --frames 20");
    assert!((1.0..=4.0).contains(&adreno["ioctls"].as_f64().unwrap()));
    for report in [radeon, adreno] {
        assert_eq!([&report["frames"], &report["allocations"]], [&json!(20), &json!(0.0)]);
        assert_eq!(report["kernels"], report["slowest_kernels"].as_array().unwrap().len());
        for time in ["load_ms", "frame_ms", "frame_ms_p99", "device_ms"] {
            assert!(report[time].as_f64().unwrap() > 0.0, "{time}");
        }
    }
    Ok(())
}

fn selftest_reports_failures() -> Outcome {
    let shell = Shell::new();
    let report = shell.json("selftest --device mock:a630 --only multidevice");
    assert_eq!([&report["passed"], &report["failed"], &report["skipped"]], [2, 0, 0]);
    shell.fails("selftest --device mock:a630,lose=1 --only exec_one", "1 of the tests failed");
    Ok(())
}

fn inspect_shows_a_recording() -> Outcome {
    let shell = Shell::new();
    let contents = shell.json("inspect a630.hcq");
    assert_eq!(contents["inputs"], json!([{"name": "image", "dtype": "f32", "shape": [1, 4, 16, 16]}]));
    assert!(shell.succeeds("inspect a630.hcq --launches").contains("launch    \"Gemm logits\""));
    Ok(())
}

fn bad_files_and_devices_are_named() -> Outcome {
    let shell = Shell::new();
    let mut bytes = fs::read(shell.path("a630.hcq")).unwrap();
    fs::write(shell.path("short.hcq"), &bytes[..bytes.len() - 1]).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(shell.path("flipped.hcq"), bytes).unwrap();
    fs::write(shell.path("pointer.onnx"), "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
        .unwrap();
    for (arguments, words) in [
        ("inspect absent.onnx", "absent.onnx: No such file"),
        ("inspect cache/..", "cache/.."),
        ("inspect short.hcq", "truncated"),
        ("inspect flipped.hcq", "damaged"),
        ("verify flipped.hcq --device mock:a630", "damaged"),
        ("inspect pointer.onnx", "Git LFS"),
        ("verify pointer.onnx --device mock:a630", "no reference"),
        ("run a630.hcq --device mock:gfx1200", "compiled for a630"),
        ("run a630.hcq --device adreno", "there is no device \"adreno\""),
        ("run a630.hcq --device mock:a630", "never set: [\"image\"]"),
        ("run a630.hcq --device mock:a630 --inputs a630.hcq", "not a whole .npz file"),
        (
            "run a630.hcq --device mock:a630 --shape image=1x3",
            "compiled with \"image\" as float32[1, 4, 16, 16]",
        ),
    ] {
        shell.fails(arguments, words);
    }
    Ok(())
}

fn a_closed_pipe_ends_it_quietly() -> Outcome {
    let (_, writer) = std::io::pipe().unwrap();
    let output = Shell::new().command("inspect a630.hcq").stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    Ok(())
}
