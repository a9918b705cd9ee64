//! The public API on the Adreno: what its conformance suite does not cover.

#![allow(unsafe_code, reason = "host memory is imported")]

mod counts;
mod faults;
mod imports;
mod refusals;

use std::process::ExitCode;

use hcq::conformance::kernels::{self, WORDS_PER_GROUP};
use hcq::{DType, Device, Recording, RecordingBuilder, Target, TensorType};
use zerocopy::IntoBytes;

#[global_allocator]
static ALLOCATOR: hcq::mock::CountingAllocator = hcq::mock::CountingAllocator;

fn main() -> ExitCode {
    let trials = [counts::trials(), faults::trials(), imports::trials(), refusals::trials()];
    hcq_test_support::run(trials.into_iter().flatten())
}

fn open(options: &str) -> Device {
    Device::open(&format!("mock:a630,{options}")).unwrap()
}

/// One workgroup's words, all of one value.
fn words(value: u32) -> Vec<u8> {
    [value; WORDS_PER_GROUP].as_bytes().to_vec()
}

/// A frame adds input `x` to a state so many times, and copies the state to output `y`.
fn accumulator(launches: usize) -> Recording {
    let (mut builder, kernel) = (RecordingBuilder::new(Target::A630), kernels::accumulate(Target::A630));
    let ty = TensorType::new(DType::I32, [WORDS_PER_GROUP]);
    let (x, sum, y) =
        (builder.input("x", ty.clone()), builder.state("sum", ty.clone()), builder.output("y", ty));
    for _ in 0..launches {
        builder.exec("add", &kernel, [1; 3], [sum, x]);
    }
    builder.copy(y, sum);
    builder.finish().unwrap()
}

#[track_caller]
fn assert_mentions(error: hcq::Error, part: &str) {
    assert!(error.to_string().contains(part), "{error:?} does not mention {part:?}");
}
