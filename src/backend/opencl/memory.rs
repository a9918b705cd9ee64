//! Buffers, and their host sides.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::Gpu;
use super::driver::{Object, Place};
use super::mirror::Mirrors;
use crate::backend::{Placement, Region};
use crate::pages::Pages;
use crate::{DEFAULT_TIMEOUT, Error, Result};

/// Buffers are cleared in pieces of this size, which is quicker than byte by byte.
const ZEROS: [u8; 16] = [0; 16];
const MIN_PAUSE: Duration = Duration::from_micros(20);

pub(super) struct Memory {
    /// Declared first, so that it is released before the pages that it may lie in.
    pub(super) buffer: Object,
    pub(super) host: Option<Arc<Pages>>,
    pub(super) mirrors: Mirrors,
}

impl Memory {
    pub(super) fn new(gpu: &Gpu, size: u64, placement: Placement) -> Result<Self> {
        let host = (placement == Placement::Host).then(|| Pages::zeroed(size)).transpose()?;
        Self::with(gpu, size, host.map(Arc::new))
    }

    /// On a device that shares the host's memory, the buffer is its host side itself.
    #[allow(unsafe_code)]
    pub(super) fn with(gpu: &Gpu, size: u64, host: Option<Arc<Pages>>) -> Result<Self> {
        let buffer = match host.as_ref().filter(|_| gpu.traits.shares_memory) {
            Some(pages) => {
                // SAFETY: both go in one `Memory`, and whatever uses the buffer or a part of it holds that.
                let buffer = unsafe { gpu.context.buffer_over(pages) };
                buffer.map_err(|failure| failure.of_allocating(size))?
            }
            None => zeroed(gpu, size.next_multiple_of(ZEROS.len() as u64))?,
        };
        Ok(Self { buffer, host, mirrors: Mirrors::default() })
    }
}

/// Drivers find the memory at a buffer's first use, so this is also where they say that there is none.
fn zeroed(gpu: &Gpu, size: u64) -> Result<Object> {
    let (queue, start) = (&gpu.side_queue, Instant::now());
    let exhausted = |failure: super::Failure| failure.of_allocating(size);
    let buffer = gpu.context.buffer(size as usize).map_err(exhausted)?;
    let cleared = queue.fill((&buffer, 0), size as usize, &ZEROS).map_err(exhausted)?;
    queue.flush()?;
    while !cleared.is_complete().map_err(exhausted)? {
        if start.elapsed() > DEFAULT_TIMEOUT {
            return Err(Error::Timeout { what: "a new buffer to be cleared".into(), after: DEFAULT_TIMEOUT });
        }
        thread::sleep(MIN_PAUSE.max(start.elapsed() / 4));
    }
    Ok(buffer)
}

pub(super) fn place(region: &Region) -> Place<'_> {
    (&region.memory::<Memory>().buffer, region.offset as usize)
}

/// The host side of a region's whole allocation.
pub(super) fn host_side(region: &Region) -> &Pages {
    region.memory::<Memory>().host.as_ref().expect("the region has a host side")
}
