//! What can be tested with neither a GPU nor a mock of one.

mod containers;
mod node;
mod tables;

use std::process::ExitCode;

fn main() -> ExitCode {
    hcq_test_support::run([containers::trials(), node::trials(), tables::trials()].into_iter().flatten())
}
