//! Runs the conformance suite on the mocks, WebGPU and OpenCL, or on the device that `HCQ_TEST_DEVICE` names.

mod devices;
mod files;
mod loading;
mod programs;
mod trace;

use std::env;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use hcq::conformance::{Outcome, Subject, cases};
use hcq_test_support::{Skip, Trial, run, trial};

/// Each with its peer. Some run the GPU as late as they may, from just before their 32-bit timelines wrap.
const SUBJECTS: [(&str, &str); 8] = [
    ("mock:a630", "mock:a630"),
    ("mock:a630,late=1,timestamp=4294967200", "mock:gfx1201"),
    ("mock:gfx1100", "mock:gfx1100"),
    ("mock:gfx1200,late=2,timeline=4294967200", "mock:a630,late=3"),
    ("mock:gfx1201,small-bar", "mock:gfx1200"),
    ("webgpu", "mock:gfx1200"),
    ("opencl", "mock:a630"),
    ("opencl,alignment=512,shared-memory=false", "opencl"),
];

fn main() -> ExitCode {
    let suites: Vec<_> = match env::var("HCQ_TEST_DEVICE") {
        Ok(device) => suite(device, env::var("HCQ_TEST_PEER").ok()),
        Err(_) => {
            SUBJECTS.iter().flat_map(|&(device, peer)| suite(device.into(), Some(peer.into()))).collect()
        }
    };
    let others = [devices::trials(), files::trials(), loading::trials(), programs::trials(), trace::trials()];
    run(suites.into_iter().chain(others.into_iter().flatten()))
}

/// The tests of one device take turns on it, since a recorder or a profiler sees all of its work.
fn suite(device: String, peer: Option<String>) -> Vec<Trial> {
    let name = device.clone();
    let subject = Arc::new(Mutex::new(LazyLock::new(move || Subject::open(&device, peer.as_deref()))));
    let test = |case: hcq::conformance::Case| {
        let subject = subject.clone();
        trial(format!("{name}::{}", case.name), move || {
            let outcome = match &**subject.lock().unwrap_or_else(PoisonError::into_inner) {
                Ok(subject) => case.run(subject),
                Err(hcq::Error::Unavailable { device, reason }) if !device.starts_with("mock") => {
                    Outcome::Skipped(reason.clone())
                }
                Err(error) => Outcome::Failed(error.to_string()),
            };
            match outcome {
                Outcome::Passed(_) => Ok(()),
                Outcome::Skipped(reason) => Err(Skip(reason)),
                Outcome::Failed(reason) => panic!("{reason}"),
            }
        })
    };
    cases().map(test).collect()
}
