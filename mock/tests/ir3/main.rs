//! The Adreno's decoder and emulator, against Mesa's compiler and disassembler and tinygrad's kernels.

mod machine;
mod recorded;

use std::process::ExitCode;

use hcq_test_support::{run, trials};

fn main() -> ExitCode {
    run(trials![recorded::all_twenty_give_their_expected_results])
}
