//! Compiling to files, and verifying them.

use std::fs;
use std::time::Instant;

use hcq::{Recording, RecordingBuilder, Target};
use hcq_test_support::{Outcome, Trial, trials};

use crate::shell::{Shell, attached, exits};

pub fn trials() -> Vec<Trial> {
    trials![
        verify_catches_a_changed_output,
        a_missing_compiler_is_explained,
        a_full_disk_is_an_error,
        killing_it_leaves_the_old_file_or_the_new,
    ]
}

const MODEL: &str = r#"
import base64, pickle
save_model("m.onnx", "(float[1, N] x) => (float[1, N] y) { y = Add(x, x) }")
model = onnx.load("m.onnx")
slices = base64.encodebytes(pickle.dumps({"plan": slice(0, 2), "lead": slice(2, 4)})).decode()
onnx.helper.set_model_props(model, {"output_slices": slices})
onnx.save(model, "m.onnx")
"#;

fn verify_catches_a_changed_output() -> Outcome {
    let shell = Shell::new();
    let samples = "np.savez('x.npz', x=[[1, 2, 3, 4]]); np.savez('right.npz', y=[[2, 4, 6, 8]]); np.savez('wrong.npz', y=[[2, 4, 6, 0]])";
    shell.python(&format!("{MODEL}{samples}"))?;
    attached("webgpu")?;
    shell.succeeds("compile m.onnx --target webgpu --shape x=1x4 -o bare.hcq");
    shell.fails("verify bare.hcq --device webgpu", "no reference");
    shell.fails("compile m.onnx --target webgpu --shape x=1x4 -o m.onnx", "is the model itself");
    shell.fails("compile m.onnx --target webgpu --sample x.npz x.npz -o m.hcq", "there is no output \"x\"");
    shell.fails("compile m.onnx --target a630 --device webgpu -o m.hcq", "runs webgpu, not a630");
    shell.succeeds("compile m.onnx --device webgpu --sample x.npz right.npz -o right.hcq");
    assert_eq!(shell.json("verify right.hcq --device webgpu")["passed"], true);

    shell.succeeds("compile bare.hcq --target webgpu --sample x.npz wrong.npz --chunk -o wrong.hcq");
    let output = shell.command("verify wrong.hcq.chunkmanifest --device webgpu --json").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let slices = report["slices"].as_array().unwrap().iter();
    let errors: Vec<_> =
        slices.map(|slice| (slice["name"].as_str().unwrap(), slice["error"].as_f64().unwrap())).collect();
    assert_eq!((output.status.code(), errors), (Some(1), vec![("lead", 8.0 / 6.0), ("plan", 0.0)]));
    Ok(())
}

fn a_missing_compiler_is_explained() -> Outcome {
    let shell = Shell::new();
    shell.python(MODEL)?;
    for (target, words) in [("gfx1200", "install clang-19"), ("a630", "pip install tinymesa")] {
        let mut command = shell.command(&format!("compile m.onnx --target {target} --shape x=1x4 -o m.hcq"));
        exits(command.env("PATH", "").env_remove("HCQ_CLANG").env_remove("HCQ_MESA"), 1, words);
    }
    Ok(())
}

fn a_full_disk_is_an_error() -> Outcome {
    Shell::new().fails("compile a630.hcq --target a630 -o /dev/full", "No space left on device");
    Ok(())
}

fn killing_it_leaves_the_old_file_or_the_new() -> Outcome {
    let shell = Shell::new();
    let [old, new] = [1, 2].map(|byte| {
        let mut builder = RecordingBuilder::new(Target::A630);
        builder.constant(vec![byte; 3 << 20]);
        builder.finish().unwrap()
    });
    new.save(shell.path("new.hcq")).unwrap();
    let (path, start) = (shell.path("m.hcq"), Instant::now());
    shell.succeeds("compile new.hcq --target a630 --chunk -o m.hcq");
    let (whole, mut random) = (start.elapsed(), fastrand::Rng::with_seed(1));
    for _ in 0..40 {
        if random.bool() { old.save(&path) } else { old.save_chunked(&path) }.unwrap();
        let layout = if random.bool() { "" } else { "--chunk" };
        let mut child =
            shell.command(&format!("compile new.hcq --target a630 {layout} -o m.hcq")).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.f64() * 1.5));
        child.kill().and_then(|()| child.wait()).unwrap();
        let left = Recording::load(&path).unwrap();
        assert!(left.check().is_ok() && (left == old || left == new), "{:?}", fs::read_dir(shell.path("")));
    }
    Ok(())
}
