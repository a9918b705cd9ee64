//! Writes to VRAM. They gather on the host, in order, and travel together when something needs them.

use super::engines::Engines;
use super::staging::{HALF_CHUNK, LARGEST_CHUNK, Staging};
use crate::{Result, sdma};

/// Up to this many bytes ride in the ring itself, which is cheaper than a DMA transfer and its fence.
const LARGEST_INLINE: usize = 256;
/// Bounds the size of a segment.
const MOST_STEPS: usize = 1024;
/// How many bytes of a long write share a doorbell.
const LONGEST_RUN: usize = 128 * HALF_CHUNK;

/// Fills `len` bytes at `to` from an offset in the payload, or else with zeros.
struct Step {
    to: u64,
    len: u64,
    from: Option<usize>,
}

#[derive(Default)]
pub(super) struct Uploads {
    steps: Vec<Step>,
    payload: Vec<u8>,
    words: Vec<u32>,
}

impl Uploads {
    pub fn zero(&mut self, engines: &mut Engines, staging: &mut Staging, to: u64, len: u64) -> Result<()> {
        if self.steps.len() == MOST_STEPS {
            self.send(engines, staging)?;
        }
        self.add(Step { to, len, from: None });
        Ok(())
    }

    pub fn write(
        &mut self,
        engines: &mut Engines,
        staging: &mut Staging,
        to: u64,
        bytes: &[u8],
    ) -> Result<()> {
        if self.steps.len() == MOST_STEPS || self.payload.len() + bytes.len() > LARGEST_CHUNK {
            self.send(engines, staging)?;
        }
        let rest = if bytes.len() > LARGEST_CHUNK { bytes.len() % HALF_CHUNK } else { bytes.len() };
        let (bulk, rest) = bytes.split_at(bytes.len() - rest);
        for (to, run) in (to..).step_by(LONGEST_RUN).zip(bulk.chunks(LONGEST_RUN)) {
            self.send_run(engines, staging, to, run)?;
        }
        if !rest.is_empty() {
            self.add(Step {
                to: to + bulk.len() as u64,
                len: rest.len() as u64,
                from: Some(self.payload.len()),
            });
            self.payload.extend(rest);
            self.payload.resize(self.payload.len().next_multiple_of(size_of::<u32>()), 0);
        }
        Ok(())
    }

    /// Sends what has gathered, and appends the segment that puts it in place.
    pub fn send(&mut self, engines: &mut Engines, staging: &mut Staging) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        let Self { steps, payload, words } = self;
        words.clear();
        let whole_words = |step: &Step| (step.to | step.len).is_multiple_of(4);
        if payload.len() <= LARGEST_INLINE && steps.iter().all(whole_words) {
            encode(words, steps, |words, step, from| {
                sdma::write(words, step.to, &payload[from..][..step.len as usize])
            });
            payload.clear();
        } else {
            let chunk = staging.plan(payload, words, |words, base| {
                encode(words, steps, |words, step, from| {
                    sdma::copy(words, step.to, base + from as u64, step.len)
                });
            });
            staging.send(engines, chunk, payload)?;
        }
        steps.clear();
        engines.append_copies(words)
    }

    /// Queues the packets for all of `bytes` first, so that one half fills while the other drains.
    fn send_run(
        &mut self,
        engines: &mut Engines,
        staging: &mut Staging,
        to: u64,
        bytes: &[u8],
    ) -> Result<()> {
        self.words.clear();
        let plan = |(to, part): (u64, &[u8])| {
            staging.plan(part, &mut self.words, |words, from| {
                sdma::copy(words, to, from, part.len() as u64);
                sdma::finish_copies(words);
            })
        };
        let chunks: Vec<_> = (to..).step_by(HALF_CHUNK).zip(bytes.chunks(HALF_CHUNK)).map(plan).collect();
        engines.append_copies(&self.words)?;
        engines.publish()?;
        for (chunk, part) in chunks.into_iter().zip(bytes.chunks(HALF_CHUNK)) {
            self.payload.extend(part);
            staging.send(engines, chunk, &mut self.payload)?;
        }
        Ok(())
    }

    fn add(&mut self, step: Step) {
        match self.steps.last_mut() {
            Some(last)
                if last.to + last.len == step.to
                    && last.from.map(|from| from + last.len as usize) == step.from =>
            {
                last.len += step.len;
            }
            _ => self.steps.push(step),
        }
    }
}

/// Encodes `steps` so that each ends before the next begins. `fill` encodes those that carry data.
fn encode(words: &mut Vec<u32>, steps: &[Step], fill: impl Fn(&mut Vec<u32>, &Step, usize)) {
    for step in steps {
        match step.from {
            Some(from) => fill(words, step, from),
            None => sdma::zero(words, step.to, step.len),
        }
        sdma::finish_copies(words);
    }
}
