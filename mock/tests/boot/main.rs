//! The Radeon driver's boot, shutdown and recovery: against tinygrad's traces, and on the mock.

mod discovery;
mod faults;
mod firmware;
mod lifecycle;
mod memory;
mod registers;
mod rig;
mod strictness;
mod traces;

use std::process::ExitCode;

fn main() -> ExitCode {
    let modules = [
        discovery::trials(),
        faults::trials(),
        firmware::trials(),
        lifecycle::trials(),
        memory::trials(),
        registers::trials(),
        strictness::trials(),
        traces::trials(),
    ];
    hcq_test_support::run(modules.into_iter().flatten())
}
