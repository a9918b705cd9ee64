//! Checks the RDNA emulator against LLVM's tools, and against the host's processor.

mod arithmetic;
mod encodings;
mod faults;
mod machine;

use std::process::ExitCode;

fn main() -> ExitCode {
    hcq_test_support::run([arithmetic::trials(), encodings::trials(), faults::trials()].into_iter().flatten())
}
