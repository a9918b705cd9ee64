//! The recordings whose costs the tests count and the benchmarks time.

use hcq::conformance::kernels::{self, WORDS_PER_GROUP};
use hcq::{Binding, DType, Recording, RecordingBuilder, Target, TensorType};

/// A chain of `launches` dependent kernels, an even number. Each adds 1 to every word of the state `tally`.
pub fn tally(target: Target, launches: usize) -> Recording {
    let (mut builder, kernel) = (RecordingBuilder::new(target), kernels::add_scalar(target));
    let state = builder.state("tally", TensorType::new(DType::I32, [WORDS_PER_GROUP]));
    let other = builder.scratch(state.size());
    for [to, from] in [[other, state], [state, other]].into_iter().cycle().take(launches) {
        builder.exec("step", &kernel, [1, 1, 1], [to.into(), from.into(), Binding::Scalar(1)]);
    }
    builder.finish().unwrap()
}

pub const INPUT_SIZE: usize = 400 << 10;
pub const OUTPUT_SIZE: usize = 26 << 10;
pub const HEAD_SIZE: usize = 4 * WORDS_PER_GROUP;

/// 99 dependent launches carry the input's first words to the output, and one more its last words.
pub fn frame(target: Target) -> Recording {
    let (mut builder, kernel) = (RecordingBuilder::new(target), kernels::add_scalar(target));
    let input = builder.input("x", TensorType::new(DType::U8, [INPUT_SIZE]));
    let output = builder.output("y", TensorType::new(DType::U8, [OUTPUT_SIZE]));
    let (head, tail) = (HEAD_SIZE as u64, (OUTPUT_SIZE - HEAD_SIZE) as u64);
    let mut from = input.view(0, head);
    for step in 1..=99 {
        let to = if step == 99 { output.view(0, head) } else { builder.scratch(head) };
        builder.exec("head", &kernel, [1, 1, 1], [to.into(), from.into(), Binding::Scalar(1)]);
        from = to;
    }
    let (to, from) = (output.view(head, tail), input.view(input.size() - tail, tail));
    builder.exec("tail", &kernel, [(tail / head) as u32, 1, 1], [to.into(), from.into(), Binding::Scalar(7)]);
    builder.finish().unwrap()
}
