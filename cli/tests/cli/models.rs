//! Trained models give onnxruntime's outputs on every device, from the `.onnx` and from the `.hcq`.

use std::fs;

use hcq::Recording;
use hcq_model::{Mesa, Options};
use hcq_test_support::{Outcome, Trial, model, program, trial};

use crate::shell::{Shell, attached};

const RUNS: [(&str, &str); 8] = [
    ("mock:gfx1100", ""),
    ("mock:gfx1200", ""),
    ("mock:gfx1201", ""),
    ("mock:a630", ""),
    ("mock:a630", "--fp16"),
    ("mock:gfx1200", "--fp16"),
    ("webgpu", ""),
    ("opencl", "--fp16"),
];

pub fn trials() -> Vec<Trial> {
    let test = |name, (device, option)| {
        trial(format!("{name} on {device} {option}"), move || matches(name, device, option))
    };
    ["driver-monitoring", "resnet18"].into_iter().flat_map(|name| RUNS.map(|run| test(name, run))).collect()
}

fn matches(name: &str, device: &str, option: &str) -> Outcome {
    let (shell, target) = (Shell::new(), device.trim_start_matches("mock:"));
    for extension in ["onnx", "inputs.npz", "outputs.npz"] {
        fs::copy(model(&format!("{name}.{extension}"))?, shell.path(&format!("m.{extension}"))).unwrap();
    }
    if device == target { attached(device) } else { program("clang-19").map(drop) }?;
    shell.succeeds(&format!(
        "run m.onnx --device {device} {option} --inputs m.inputs.npz --outputs direct.npz"
    ));
    shell.succeeds(&format!("compile m.onnx --target {target} {option} -o m.hcq"));
    shell.succeeds(&format!("run m.hcq --device {device} --inputs m.inputs.npz --outputs saved.npz"));
    let mesa = Mesa { helper: vec![env!("CARGO_BIN_EXE_hcq").into()], ..Options::from_env().mesa };
    hcq_test_decoders::assert_agreement(&Recording::load(shell.path("m.hcq")).unwrap(), &mesa)?;
    let limit = if option.is_empty() { 1e-4 } else { 5e-3 };
    shell.python(&format!(
        r#"
wanted = np.load("m.outputs.npz")
for got in map(np.load, ["direct.npz", "saved.npz"]):
    assert list(got) == list(wanted)
    for name, reference in wanted.items():
        assert (got[name].dtype, got[name].shape) == (reference.dtype, reference.shape)
        error = np.linalg.norm(got[name] - reference) / np.linalg.norm(reference)
        assert error <= {limit}, (name, error)"#
    ))
}
