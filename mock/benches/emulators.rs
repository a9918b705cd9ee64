//! The processor time of one frame of a model on each mock GPU, with all of the mock's checks.
//!
//! It needs both kernel compilers. The trained models come from the folder that `HCQ_TEST_MODELS` names.

use std::env;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use hcq::Device;
use hcq_model::{MESA_SUBCOMMAND, Model, Options};
use nix::time::ClockId;

const DEVICES: [&str; 3] = ["gfx1100", "gfx1200", "a630"];

fn main() {
    if env::args().nth(1).as_deref() == Some(MESA_SUBCOMMAND) {
        return hcq_model::serve_mesa().unwrap();
    }
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    frames(&mut criterion, "product", &matrix_product(256), false);
    for name in ["driver-monitoring", "resnet18"] {
        match hcq_test_support::model(&format!("{name}.onnx")) {
            Ok(path) => {
                let onnx = std::fs::read(path).unwrap();
                frames(&mut criterion, name, &onnx, false);
                frames(&mut criterion, name, &onnx, true);
            }
            Err(skip) => eprintln!("skipping {name}: {}", skip.0),
        }
    }
    criterion.final_summary();
}

fn frames(criterion: &mut Criterion, name: &str, onnx: &[u8], fp16: bool) {
    let mut group = criterion.benchmark_group(format!("{name}-{}", if fp16 { "f16" } else { "f32" }));
    group.sampling_mode(SamplingMode::Flat).warm_up_time(Duration::from_millis(100));
    for device in DEVICES {
        let mut loaded = None;
        group.bench_function(device, |bencher| {
            let model = loaded.get_or_insert_with(|| load(device, onnx, fp16));
            bencher.iter_custom(|frames| {
                let start = processor_time();
                (0..frames).for_each(|_| model.run().unwrap());
                processor_time() - start
            });
        });
    }
}

/// That of all threads, since the mock has its own.
fn processor_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap().into()
}

fn load(device: &str, onnx: &[u8], fp16: bool) -> Model {
    let device = Device::open(&format!("mock:{device}")).unwrap();
    let mut options = Options { fp16, ..Options::from_env() };
    options.mesa.helper = vec![env::current_exe().unwrap().into()];
    let recording = hcq_model::compile_bytes(onnx, device.target(), &options).unwrap();
    let (mut model, mut random) = (Model::new(&device, &recording).unwrap(), fastrand::Rng::with_seed(1));
    for input in recording.inputs() {
        let values = Vec::from_iter((0..input.ty.elements()).map(|_| random.f32()));
        model.set_input(&input.name, &values).unwrap();
    }
    model.run().unwrap();
    model
}

/// An ONNX model of `c = a b` on square matrices of floats. The numbers are those of fields in onnx.proto.
fn matrix_product(side: usize) -> Vec<u8> {
    fn varint(value: usize) -> Vec<u8> {
        if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
    }
    let integer = |field: usize, value| [varint(field << 3), varint(value)].concat();
    let nested = |field: usize, parts: &[&[u8]]| {
        let bytes = parts.concat();
        [varint(field << 3 | 2), varint(bytes.len()), bytes].concat()
    };
    let dimension = nested(1, &[&integer(1, side)]);
    let ty = nested(2, &[&nested(1, &[&integer(1, 1), &nested(2, &[&dimension, &dimension])])]);
    let port = |field, name: &[u8]| nested(field, &[&nested(1, &[name]), &ty]);
    let node =
        [(1, "a"), (1, "b"), (2, "c"), (4, "MatMul")].map(|(field, text)| nested(field, &[text.as_bytes()]));
    let graph =
        nested(7, &[&nested(1, &[&node.concat()]), &port(11, b"a"), &port(11, b"b"), &port(12, b"c")]);
    [integer(1, 8), graph, nested(8, &[&integer(2, 17)])].concat()
}
