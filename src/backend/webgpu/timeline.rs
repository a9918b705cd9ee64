//! Follows submissions to their end, and brings back the bytes that they read for the host.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::{Gpu, HostSide, Place, explain, lost, memory};
use crate::backend::Region;
use crate::{Error, Result};

/// A program that never waits is held back here, so that its submissions do not pile up.
const MAX_RUNNING: usize = 256;
/// The staging buffers that are kept for later frames, and the size of the largest.
const MAX_SPARES: usize = 8;
const MAX_SPARE_SIZE: u64 = 64 << 20;

/// Bytes on their way from a staging buffer to a host side.
pub(super) struct Readback {
    staging: wgpu::Buffer,
    /// Where they are in the staging buffer, which holds whole words.
    bytes: std::ops::Range<usize>,
    target: (Arc<HostSide>, usize),
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

#[derive(Default)]
pub(super) struct Timeline(Mutex<State>);

#[derive(Default)]
struct State {
    /// The number of the last submission that has finished. `running` holds those after it.
    reached: u64,
    running: VecDeque<(wgpu::SubmissionIndex, Vec<Readback>)>,
    spares: VecDeque<wgpu::Buffer>,
}

impl Timeline {
    pub(super) fn reached(&self) -> u64 {
        self.0.lock().reached
    }

    /// Records the reading of `source`, whose bytes go to `target` from an offset on.
    pub(super) fn read_back(
        &self,
        gpu: &Gpu,
        encoder: &mut wgpu::CommandEncoder,
        source: &Region,
        target: (Arc<HostSide>, usize),
    ) -> Readback {
        let words = memory::words(source.offset, source.size);
        let (size, spares) = (words.end - words.start, &mut self.0.lock().spares);
        let spare =
            spares.iter().position(|spare| spare.size() == size).and_then(|index| spares.remove(index));
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = spare.unwrap_or_else(|| gpu.buffer(size, usage));
        encoder.copy_buffer_to_buffer(Place::of(source).buffer, words.start, &staging, 0, size);
        let mapped = Arc::new(OnceLock::new());
        let result = mapped.clone();
        encoder
            .map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |outcome| _ = result.set(outcome));
        let start = (source.offset - words.start) as usize;
        Readback { staging, bytes: start..start + source.size as usize, target, mapped }
    }

    /// Notes a submission, and gives its number.
    pub(super) fn push(&self, index: wgpu::SubmissionIndex, readbacks: Vec<Readback>) -> u64 {
        let mut state = self.0.lock();
        state.running.push_back((index, readbacks));
        state.reached + state.running.len() as u64
    }

    pub(super) fn make_room(&self, gpu: &Gpu, deadline: Instant) -> Result<()> {
        let state = self.0.lock();
        let needed = (state.reached + state.running.len() as u64).saturating_sub(MAX_RUNNING as u64);
        drop(state);
        self.finish(gpu, needed, deadline)
    }

    pub(super) fn finish(&self, gpu: &Gpu, number: u64, deadline: Instant) -> Result<()> {
        let after = deadline.saturating_duration_since(Instant::now());
        let late = || Error::Timeout { what: format!("the work on {}", gpu.info.name), after };
        self.wait(gpu, number, deadline)?.then_some(()).ok_or_else(late)
    }

    /// Says whether submission `number` had finished by `deadline`.
    pub(super) fn wait(&self, gpu: &Gpu, number: u64, deadline: Instant) -> Result<bool> {
        loop {
            let state = self.0.lock();
            let Some(ahead) = number.checked_sub(state.reached + 1) else { return Ok(true) };
            let submission_index = Some(state.running[ahead as usize].0.clone());
            drop(state);
            let timeout = Some(deadline.saturating_duration_since(Instant::now()));
            let polled = gpu.device.poll(wgpu::PollType::Wait { submission_index, timeout });
            gpu.check_alive()?;
            match polled {
                Ok(_) if self.0.lock().deliver(number)? => return Ok(true),
                // Another thread's poll is about to report the mapping.
                Ok(_) if Instant::now() < deadline => thread::yield_now(),
                Ok(_) | Err(wgpu::PollError::Timeout) => return Ok(false),
                Err(error) => return Err(lost(explain(&error))),
            }
        }
    }
}

impl State {
    /// Delivers the readbacks of finished submissions up to `number`, in order, as far as they are mapped.
    fn deliver(&mut self, number: u64) -> Result<bool> {
        while self.reached < number {
            let all_mapped =
                |(_, readbacks): &mut (_, Vec<Readback>)| readbacks.iter().all(|r| r.mapped.get().is_some());
            let Some((_, readbacks)) = self.running.pop_front_if(all_mapped) else { return Ok(false) };
            for Readback { staging, bytes, target: (host, offset), .. } in readbacks {
                let view = staging.get_mapped_range(..).map_err(|error| lost(explain(&error)))?;
                host.store(offset, &view[bytes]);
                drop(view);
                staging.unmap();
                if staging.size() <= MAX_SPARE_SIZE {
                    self.spares.push_front(staging);
                    self.spares.truncate(MAX_SPARES);
                }
            }
            self.reached += 1;
        }
        Ok(true)
    }
}
