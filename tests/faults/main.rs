//! Faults, forks and long runs. These tests watch the whole process, so they run one at a time.
//!
//! `HCQ_TEST_EXHAUSTIVE=1` fails every transfer in place of a sample, and soaks for a million replays.

mod killed;
mod process;
mod rows;
mod soak;
mod sweep;

use std::process::ExitCode;

use hcq::conformance::kernels::{self, WORDS_PER_GROUP};
use hcq::{Binding, DType, Recording, RecordingBuilder, Replay, Target, TensorType};
use zerocopy::IntoBytes;

fn main() -> ExitCode {
    hcq_test_support::run_in_turn([rows::trials(), sweep::trials(), soak::trials()].into_iter().flatten())
}

fn is_exhaustive() -> bool {
    std::env::var_os("HCQ_TEST_EXHAUSTIVE").is_some()
}

/// The words of the input: enough to go by DMA.
const INPUT_WORDS: usize = 2048;

/// Three dependent kernels: `total += x + weights`, and `y = total + 1`, on the last words of `x`.
fn summing(target: Target) -> Recording {
    let (mut builder, row) = (RecordingBuilder::new(target), TensorType::new(DType::I32, [WORDS_PER_GROUP]));
    let x = builder.input("x", TensorType::new(DType::I32, [INPUT_WORDS]));
    let (y, total, size) =
        (builder.output("y", row.clone()), builder.state("total", row.clone()), row.size() as u64);
    let (weights, sum) =
        (builder.constant([5u32; WORDS_PER_GROUP].as_bytes().to_vec()), builder.scratch(size));
    builder.exec("weigh", &kernels::add(target), [1; 3], [sum, x.view(x.size() - size, size), weights]);
    builder.exec("gather", &kernels::accumulate(target), [1; 3], [total, sum]);
    builder.exec("show", &kernels::add_scalar(target), [1; 3], [y.into(), total.into(), Binding::Scalar(1)]);
    builder.finish().unwrap()
}

/// Runs frames of [`summing`] from its start. A wrong answer is a panic.
fn run_frames(replay: &mut Replay, frames: u32, mut between: impl FnMut(u32)) -> hcq::Result<()> {
    let (mut total, mut output) = (0u32, [0u32; WORDS_PER_GROUP]);
    for frame in 0..frames {
        let x = frame.wrapping_mul(2_654_435_761);
        replay.set_input("x", [x; INPUT_WORDS].as_bytes())?;
        replay.run()?;
        replay.read_output("y", output.as_mut_bytes())?;
        total = total.wrapping_add(x).wrapping_add(5);
        assert_eq!(output, [total.wrapping_add(1); WORDS_PER_GROUP], "frame {frame}");
        between(frame);
    }
    Ok(())
}
