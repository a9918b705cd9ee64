//! ONNX models against onnxruntime and ONNX's own test cases, on WebGPU and the mock GPUs.

mod attention;
mod bench;
mod built_in;
mod camera;
mod case;
mod extras;
mod models;
mod node;
#[allow(dead_code, reason = "the crate reads more of a model than the tests do")]
#[path = "../../src/onnx/proto.rs"]
mod proto;
mod random;
mod state;

use std::env;
use std::process::ExitCode;

use hcq_test_support::{Outcome, Trial, run, trial};

use bench::{Bench, DEVICES};

#[global_allocator]
static ALLOCATOR: hcq::mock::CountingAllocator = hcq::mock::CountingAllocator;

/// Makes a test for each of some devices.
fn on(
    devices: &[&'static str],
    name: &str,
    test: impl Fn(&Bench) -> Outcome + Clone + Send + 'static,
) -> Vec<Trial> {
    let make = |&device: &&'static str| {
        let test = test.clone();
        trial(format!("{name}::{device}"), move || test(&Bench::open(device)?))
    };
    devices.iter().map(make).collect()
}

fn main() -> ExitCode {
    if env::args().nth(1).as_deref() == Some(hcq_model::MESA_SUBCOMMAND) {
        hcq_model::serve_mesa().unwrap();
        return ExitCode::SUCCESS;
    }
    let trials = [
        on(&DEVICES[..1], "node::all", node::all),
        on(&DEVICES[1..], "node::sample", node::sample),
        models::trials(),
        extras::trials(),
        on(&DEVICES[..3], "attention::fuses_where_rows_stay_apart", attention::fuses_where_rows_stay_apart),
        built_in::trials(),
        camera::trials(),
        on(&["mock:a630,late=1", "mock:gfx1200,late=2", DEVICES[0]], "state::feeds_back", state::feeds_back),
        on(&DEVICES, "random::graphs", random::graphs),
    ];
    run(trials.into_iter().flatten())
}
