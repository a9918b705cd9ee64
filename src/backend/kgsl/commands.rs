//! The shared layer's ops, as the driver's commands.

use hcq_kgsl::{Command, Memory};

use crate::backend::{Argument, Op, Region};

pub(super) fn command(op: &Op) -> Command<'_, impl ExactSizeIterator<Item = u64>> {
    match op {
        Op::Exec(exec) => Command::Exec {
            program: exec.program.handle.get(),
            groups: exec.groups,
            arguments: exec.arguments.iter().map(|argument| match argument {
                Argument::Memory(region) => address(region),
                Argument::Scalar(bits) => u64::from(*bits),
            }),
        },
        Op::Copy { target, source } => {
            Command::Copy { target: address(target), source: address(source), size: source.size }
        }
        Op::Timestamp(target) => Command::Timestamp { address: address(target) },
        Op::Barrier => Command::Barrier,
        Op::MemoryBarrier => Command::MemoryBarrier,
    }
}

fn address(region: &Region) -> u64 {
    region.memory::<Memory>().address() + region.offset
}
