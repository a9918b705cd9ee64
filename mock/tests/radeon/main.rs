//! The mock Radeon: it takes tinygrad's recorded traffic, and objects to each breach of its rules.

mod bridge;
mod faults;
mod kernels;
mod queues;
mod rig;
mod start;
mod traces;

use std::process::ExitCode;

fn main() -> ExitCode {
    let groups = [traces::all, bridge::all, start::all, queues::all, kernels::all, faults::all];
    hcq_test_support::run(groups.into_iter().flat_map(|group| group()))
}
