//! Commands, encoded once into GPU memory and submitted any number of times.
//!
//! A batch is two streams of words: packets, and the argument blocks to which they point. It opens with
//! a memory barrier, so that it sees what the processor wrote. The host keeps a copy of both streams,
//! and where each command starts, so that an update rewrites only the words that change.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use zerocopy::IntoBytes;

use crate::abi::{CommandObject, MAX_IB_WORDS};
use crate::context::indirect_buffer;
use crate::dispatch::{Dispatch, State};
use crate::error::require;
use crate::packet::{Fixed, Packets};
use crate::pool::Block;
use crate::{Device, Program, Result, copy};

/// About the words of a launch, to size the stream by.
const TYPICAL_WORDS: usize = 64;

/// One command. `A` yields a launch's arguments: the address of a buffer or an image, or a scalar's bits.
///
/// Launches and copies may overlap unless a barrier stands between them.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Command<'a, A = std::array::IntoIter<u64, 0>> {
    /// Runs a program on a grid of workgroups.
    Exec { program: &'a Program, arguments: A, groups: [u32; 3] },
    /// Copies less than 4 GiB between two ranges that do not overlap, at any alignment.
    Copy { target: u64, source: u64, size: u64 },
    /// Stores the GPU's 64-bit counter, once earlier commands have finished.
    Timestamp { address: u64 },
    /// Stores a word, once earlier commands have finished and their writes are in memory.
    Signal { address: u64, value: u32 },
    /// Stalls the GPU's ring, other contexts' work included, until a word is at least `value`.
    Wait { address: u64, value: u32 },
    /// Has later commands start after earlier ones end, and see what they wrote.
    Barrier,
    /// A barrier that also flushes and invalidates the GPU's cache.
    MemoryBarrier,
}

/// A point between two commands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Position {
    packets: usize,
    arguments: usize,
    state: State,
}

/// What the barriers of a batch must do, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// Between buffers, turnip only waits for idle.
    Idle,
    /// With images, freedreno and tinygrad flush too.
    Flush,
    /// The command processor's own stores pass by the cache that kernels use.
    Invalidate,
}

/// Turns commands into words.
struct Encoder {
    fixed: Fixed,
    /// The address of the stream of arguments.
    base: u64,
    barriers: Strength,
    at: Position,
    packets: Packets,
    arguments: Vec<u32>,
}

impl Encoder {
    fn encode<A: ExactSizeIterator<Item = u64>>(
        &mut self,
        command: Command<'_, A>,
        copier: &Program,
    ) -> Result<()> {
        let before = self.packets.0.len();
        let aligned = |address: u64, size: u64| {
            require!(address.is_multiple_of(size), "a {size}-byte word cannot lie at {address:#x}");
            Ok(address)
        };
        match command {
            Command::Exec { program, arguments, groups } => self.exec(program, arguments, groups)?,
            Command::Copy { target, source, size } => {
                self.exec(copier, [target, source, size].into_iter(), copy::groups(size)?)?;
            }
            Command::Timestamp { address } => self.packets.timestamp(aligned(address, 8)?),
            Command::Signal { address, value } => {
                self.packets.signal(aligned(address, 4)?, value, self.fixed)
            }
            Command::Wait { address, value } => self.packets.wait(aligned(address, 4)?, value),
            Command::Barrier if self.barriers < Strength::Invalidate => {
                if self.barriers == Strength::Flush {
                    self.packets.flush(self.fixed);
                }
                self.packets.wait_for_idle();
            }
            Command::Barrier | Command::MemoryBarrier => self.packets.memory_barrier(self.fixed),
        }
        self.at.packets += self.packets.0.len() - before;
        Ok(())
    }

    fn exec(
        &mut self,
        program: &Program,
        values: impl ExactSizeIterator<Item = u64>,
        groups: [u32; 3],
    ) -> Result<()> {
        let arguments = self.base + (self.at.arguments * size_of::<u32>()) as u64;
        program.append_arguments(&mut self.arguments, values, groups)?;
        self.at.arguments += program.argument_words();
        Dispatch { program, groups, arguments, fixed: self.fixed }
            .encode(&mut self.packets, &mut self.at.state)
    }
}

/// Words in GPU memory, and the host's copy of them.
struct Stream {
    block: Block,
    words: Vec<u32>,
}

impl Stream {
    fn upload(block: Block, words: Vec<u32>) -> Result<Self> {
        block.write(0, words.as_bytes())?;
        Ok(Self { block, words })
    }

    fn patch(&mut self, start: usize, words: &[u32]) -> Result<()> {
        for (index, &word) in (start..).zip(words) {
            if std::mem::replace(&mut self.words[index], word) != word {
                self.block.write(index * size_of::<u32>(), word.as_bytes())?;
            }
        }
        Ok(())
    }
}

/// Encoded commands. The programs and memory that they name must outlive its last submission.
pub struct Batch {
    packets: Stream,
    arguments: Stream,
    /// Where each command starts, and where the last ends.
    positions: Vec<Position>,
    buffers: Vec<CommandObject>,
    /// Kept for updates.
    encoder: Encoder,
    last_submitted: AtomicU64,
}

impl Device {
    /// Encodes commands into GPU memory.
    pub fn encode<'a, A: ExactSizeIterator<Item = u64>>(
        &self,
        commands: impl IntoIterator<Item = Command<'a, A>, IntoIter: Clone>,
    ) -> Result<Batch> {
        let commands = commands.into_iter();
        let (mut count, mut argument_words, mut barriers) = (0, 0, Strength::Idle);
        for command in commands.clone() {
            count += 1;
            let (words, needed) = match command {
                Command::Exec { program, .. } if program.uses_images() => {
                    (program.argument_words(), Strength::Flush)
                }
                Command::Exec { program, .. } => (program.argument_words(), Strength::Idle),
                Command::Copy { .. } => (self.copier.argument_words(), Strength::Idle),
                Command::Timestamp { .. } | Command::Signal { .. } => (0, Strength::Invalidate),
                Command::Wait { .. } | Command::Barrier | Command::MemoryBarrier => (0, Strength::Idle),
            };
            argument_words += words;
            barriers = barriers.max(needed);
        }

        let argument_block = self.pool.take(argument_words * size_of::<u32>())?;
        let mut encoder = Encoder {
            fixed: self.context.fixed(),
            base: argument_block.address(),
            barriers,
            at: Position::default(),
            packets: Packets(Vec::with_capacity((count + 1) * TYPICAL_WORDS)),
            arguments: Vec::with_capacity(argument_words),
        };
        encoder.encode::<A>(Command::MemoryBarrier, &self.copier)?;
        let mut positions = Vec::with_capacity(count + 1);
        for command in commands {
            positions.push(encoder.at);
            encoder.encode(command, &self.copier)?;
        }
        positions.push(encoder.at);

        let words = std::mem::take(&mut encoder.packets.0);
        let packets = Stream::upload(self.pool.take(words.as_bytes().len())?, words)?;
        let arguments = Stream::upload(argument_block, std::mem::take(&mut encoder.arguments))?;
        let buffers = indirect_buffers(packets.block.address(), &positions);
        Ok(Batch { packets, arguments, positions, buffers, encoder, last_submitted: 0.into() })
    }

    /// Replaces one command by another of the same kind and program.
    ///
    /// The GPU reads a batch in place, so this first waits for its last submission to finish.
    pub fn update<A: ExactSizeIterator<Item = u64>>(
        &self,
        batch: &mut Batch,
        index: usize,
        command: Command<'_, A>,
        timeout: Duration,
    ) -> Result<()> {
        let Batch { encoder, positions, .. } = batch;
        require!(
            index < positions.len() - 1,
            "a batch of {} commands has no command {index}",
            positions.len() - 1
        );
        let start = positions[index];
        encoder.at = start;
        encoder.packets.0.clear();
        encoder.arguments.clear();
        encoder.encode(command, &self.copier)?;
        require!(encoder.at == positions[index + 1], "command {index} is of another kind or program");
        self.context.wait(*batch.last_submitted.get_mut(), timeout)?;
        batch.packets.patch(start.packets, &encoder.packets.0)?;
        batch.arguments.patch(start.arguments, &encoder.arguments)
    }

    /// Queues a batch with one ioctl and no allocation, and returns its mark. Batches run in order.
    ///
    /// With 48 submissions unfinished, this first waits for the oldest.
    pub fn submit(&self, batch: &Batch, timeout: Duration) -> Result<u64> {
        let mark = self.context.submit(&batch.buffers, timeout)?;
        batch.last_submitted.fetch_max(mark, Ordering::Relaxed);
        Ok(mark)
    }
}

/// Cuts the packets between commands into pieces that the kernel accepts.
fn indirect_buffers(address: u64, positions: &[Position]) -> Vec<CommandObject> {
    let (mut buffers, mut start, mut rest) = (Vec::new(), 0, positions);
    while !rest.is_empty() {
        let fitting = rest.partition_point(|position| position.packets - start <= MAX_IB_WORDS);
        let end = rest[fitting - 1].packets;
        buffers.push(indirect_buffer(address + (start * size_of::<u32>()) as u64, end - start));
        (start, rest) = (end, &rest[fitting..]);
    }
    buffers
}
