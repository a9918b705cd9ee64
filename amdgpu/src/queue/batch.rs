//! Lists of commands, encoded once and submitted many times.
//!
//! The kernel arguments and PM4 packets of a batch form one image in VRAM, which the ring calls as indirect
//! buffers. A batch of a few launches skips that, and rides in the ring with its arguments.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::engines::Engines;
use super::program::Program;
use super::ring::{Engine, Ring};
use crate::pm4::{self, Dispatch};
use crate::vram::{Block, Heap};
use crate::{Result, halves, sdma};

/// The most PM4 words that one command becomes.
const LONGEST_PM4: usize = 48;
/// A batch of up to this many words rides in the ring.
const LONGEST_INLINE: usize = 200;
/// The most commands in one segment on each engine: what fits an indirect buffer, and a quarter of the ring.
const MOST_COMMANDS: [usize; 2] = [pm4::LONGEST_INDIRECT_BUFFER / LONGEST_PM4, 256];
/// Each launch's arguments start at a multiple of this many words.
const ARGUMENT_ALIGNMENT: usize = 4;
/// Indirect buffers start at a multiple of this many words.
const PACKET_ALIGNMENT: usize = 8;

/// One step of a batch. Addresses are the GPU's.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the variants say what their fields are")]
pub enum Command<'a> {
    /// Starts `groups` workgroups of a kernel, which may overlap the kernels before it.
    Launch { program: &'a Program, groups: [u32; 3], arguments: &'a [u32] },
    /// Copies between ranges that do not overlap, after everything before it.
    Copy { to: u64, from: u64, len: u64 },
    /// Stores the GPU's 100 MHz clock in 8 bytes, after everything before it.
    Timestamp { address: u64 },
    /// Lets later kernels see what earlier ones wrote.
    Barrier,
    /// The same, but through every cache.
    MemoryBarrier,
}

#[derive(Debug)]
enum Step {
    Launch { dispatch: Dispatch<'static>, arguments: Range<usize> },
    Copy { to: u64, from: u64, len: u64 },
    Timestamp { address: u64 },
    Barrier,
    MemoryBarrier,
}

/// Consecutive steps on one engine.
#[derive(Debug)]
struct Segment {
    engine: Engine,
    steps: Range<usize>,
    /// Where its PM4 packets lie in the image.
    packets: Range<usize>,
}

/// A batch as it lies in VRAM.
#[derive(Debug)]
struct Image {
    block: Block,
    words: Vec<u32>,
    /// Where the packets of each step begin, unless it runs on the copy engine.
    starts: Vec<Option<usize>>,
    /// The words that differ from those in VRAM.
    stale: Vec<Range<usize>>,
}

/// A list of commands. It keeps alive no program and no memory but its own.
#[derive(Debug, Default)]
pub struct Batch {
    steps: Vec<Step>,
    arguments: Vec<u32>,
    segments: Vec<Segment>,
    hdp: [u32; 2],
    image: Option<Image>,
    spare: Vec<u32>,
}

/// Collects the commands of a [`Batch`].
#[derive(Debug)]
pub struct BatchBuilder(Batch);

impl BatchBuilder {
    /// An empty list with room for `commands`.
    pub fn with_capacity(commands: usize) -> Self {
        let (steps, arguments) = (Vec::with_capacity(commands), Vec::with_capacity(8 * commands));
        Self(Batch { steps, arguments, ..Batch::default() })
    }

    /// Appends a command.
    pub fn push(&mut self, command: Command<'_>) {
        let Batch { steps, arguments: all_arguments, segments, .. } = &mut self.0;
        let start = all_arguments.len();
        let engine = match command {
            Command::Launch { arguments, .. } => {
                all_arguments.extend(arguments);
                all_arguments.resize(all_arguments.len().next_multiple_of(ARGUMENT_ALIGNMENT), 0);
                Engine::Compute
            }
            Command::Copy { .. } => Engine::Copy,
            _ => segments.last().map_or(Engine::Compute, |segment| segment.engine),
        };
        let no_launch = |steps: &[Step]| !steps.iter().any(|step| matches!(step, Step::Launch { .. }));
        if let ([first], Engine::Copy) = (&mut segments[..], engine)
            && steps.len() < MOST_COMMANDS[engine as usize]
            && no_launch(steps)
        {
            // Timestamps and barriers before the first copy need not wake the compute engine.
            first.engine = engine;
        }
        match segments.last_mut() {
            Some(last) if last.engine == engine && last.steps.len() < MOST_COMMANDS[engine as usize] => {
                last.steps.end += 1
            }
            _ => segments.push(Segment { engine, steps: steps.len()..steps.len() + 1, packets: 0..0 }),
        }
        steps.push(Step::new(command, start));
    }

    pub(super) fn finish(self, heap: &Heap, hdp: [u32; 2]) -> Result<Batch> {
        let mut batch = Batch { hdp, ..self.0 };
        let bound = batch.arguments.len() + batch.segments.iter().map(Segment::longest_pm4).sum::<usize>();
        if bound > LONGEST_INLINE {
            let bound = bound + PACKET_ALIGNMENT * batch.segments.len();
            batch.lay_out(heap.allocate(4 * bound as u64)?, bound);
        }
        Ok(batch)
    }
}

impl Batch {
    /// Replaces command `index` with one of the same kind, and with as many arguments.
    pub fn update(&mut self, index: usize, command: Command<'_>) {
        let start = match (&self.steps[index], command) {
            (Step::Launch { arguments: place, .. }, Command::Launch { arguments, .. }) => {
                self.arguments[place.clone()].copy_from_slice(arguments);
                if let Some(image) = &mut self.image {
                    image.rewrite(place.start, arguments);
                }
                place.start
            }
            _ => 0,
        };
        self.steps[index] = Step::new(command, start);
        if let Some(image) = &mut self.image
            && let Some(start) = image.starts[index]
        {
            self.spare.clear();
            self.steps[index].pm4(&mut self.spare, image.block.address(), self.hdp);
            image.rewrite(start, &self.spare);
        }
    }

    /// Passes the address and the bytes of each part of the image that VRAM lacks.
    pub(super) fn refresh(&mut self, mut write: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let Some(Image { block, words, stale, .. }) = &mut self.image else { return Ok(()) };
        stale
            .drain(..)
            .try_for_each(|run| write(block.address() + 4 * run.start as u64, words[run].as_bytes()))
    }

    pub(super) fn append_to(&mut self, engines: &mut Engines) -> Result<()> {
        for segment in &self.segments {
            let steps = &self.steps[segment.steps.clone()];
            match (segment.engine, &self.image) {
                (Engine::Copy, _) => {
                    self.spare.clear();
                    steps.iter().for_each(|step| step.sdma(&mut self.spare));
                    engines.append_copies(&self.spare)?;
                }
                (Engine::Compute, Some(image)) => engines.append(Engine::Compute, 4, |ring| {
                    let address = image.block.address() + 4 * segment.packets.start as u64;
                    pm4::indirect_buffer(&mut ring.pending, address, segment.packets.len());
                })?,
                (Engine::Compute, None) => {
                    let len = ARGUMENT_ALIGNMENT + self.arguments.len() + segment.longest_pm4();
                    engines.append(Engine::Compute, len, |ring| {
                        let arguments = embed(ring, &self.arguments);
                        steps.iter().for_each(|step| step.pm4(&mut ring.pending, arguments, self.hdp));
                    })?;
                }
            }
        }
        Ok(())
    }

    fn lay_out(&mut self, block: Block, bound: usize) {
        let (mut words, mut starts) = (Vec::with_capacity(bound), vec![None; self.steps.len()]);
        words.extend(&self.arguments);
        for segment in self.segments.iter_mut().filter(|segment| segment.engine == Engine::Compute) {
            words.resize(words.len().next_multiple_of(PACKET_ALIGNMENT), 0);
            let first = words.len();
            for index in segment.steps.clone() {
                starts[index] = Some(words.len());
                self.steps[index].pm4(&mut words, block.address(), self.hdp);
            }
            segment.packets = first..words.len();
        }
        let everything = 0..words.len();
        self.image = Some(Image { block, words, starts, stale: vec![everything] });
    }
}

impl Segment {
    fn longest_pm4(&self) -> usize {
        if self.engine == Engine::Compute { LONGEST_PM4 * self.steps.len() } else { 0 }
    }
}

impl Image {
    /// Past this many runs, sending the whole image is cheaper than describing them.
    const MOST_RUNS: usize = 256;

    fn rewrite(&mut self, start: usize, words: &[u32]) {
        for (index, &word) in (start..).zip(words) {
            if std::mem::replace(&mut self.words[index], word) == word {
                continue;
            }
            let crowded = self.stale.len() == Self::MOST_RUNS;
            match self.stale.last_mut() {
                Some(run) if (run.start..=run.end).contains(&index) => run.end = run.end.max(index + 1),
                _ if crowded => drop(self.stale.splice(.., Some(0..self.words.len()))),
                _ => self.stale.push(index..index + 1),
            }
        }
    }
}

impl Step {
    /// A launch's arguments lie at word `start` of the batch's.
    fn new(command: Command<'_>, start: usize) -> Self {
        match command {
            Command::Launch { program, groups, arguments } => Self::Launch {
                dispatch: Dispatch { groups, ..program.dispatch },
                arguments: start..start + arguments.len(),
            },
            Command::Copy { to, from, len } => Self::Copy { to, from, len },
            Command::Timestamp { address } => Self::Timestamp { address },
            Command::Barrier => Self::Barrier,
            Command::MemoryBarrier => Self::MemoryBarrier,
        }
    }

    /// `base` is the address of the batch's arguments.
    fn pm4(&self, words: &mut Vec<u32>, base: u64, hdp: [u32; 2]) {
        match self {
            Self::Launch { dispatch, arguments } => {
                let user_data = &halves(base + 4 * arguments.start as u64);
                pm4::dispatch(words, &Dispatch { user_data, ..*dispatch });
            }
            Self::Timestamp { address } => pm4::timestamp(words, *address),
            Self::Barrier => {
                pm4::finish_dispatches(words);
                pm4::invalidate_shader_caches(words);
            }
            Self::MemoryBarrier => {
                pm4::finish_dispatches(words);
                pm4::memory_barrier(words, hdp);
            }
            Self::Copy { .. } => unreachable!("copies run on the copy engine"),
        }
    }

    fn sdma(&self, words: &mut Vec<u32>) {
        match *self {
            Self::Copy { to, from, len } => {
                sdma::copy(words, to, from, len);
                sdma::finish_copies(words);
            }
            Self::Timestamp { address } => sdma::timestamp(words, address),
            Self::Barrier | Self::MemoryBarrier => {}
            Self::Launch { .. } => unreachable!("kernels run on the compute engine"),
        }
    }
}

/// Puts `arguments` into the ring, and returns their address.
fn embed(ring: &mut Ring, arguments: &[u32]) -> u64 {
    let after_header = ring.next_address() + 4;
    let address = after_header.next_multiple_of(4 * ARGUMENT_ALIGNMENT as u64);
    if !arguments.is_empty() {
        pm4::embed(&mut ring.pending, (address - after_header) as usize / 4, arguments);
    }
    address
}
