//! Device memory, pinned host memory, and transfers through the latter.

use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::sys;

use super::context::{Context, Resource, check, made, pin};
use crate::backend::Region;
use crate::pages::Pages;
use crate::{Error, Result};

/// The bytes of each half of the staging memory.
const HALF: usize = 4 << 20;

pub(super) struct Memory {
    context: Arc<Context>,
    address: sys::CUdeviceptr,
    host_side: Option<Pinned>,
}

impl Memory {
    pub(super) fn new(context: &Arc<Context>, size: u64, host: Option<Arc<Pages>>) -> Result<Self> {
        let allocate = || {
            context.sweep();
            let _current = context.enter()?;
            // SAFETY: it writes one address.
            let address = made(|address| unsafe { sys::cuMemAlloc_v2(address, size as usize) })?;
            let mut memory = Self { context: context.clone(), address, host_side: None };
            // SAFETY: the range was just allocated, and all later work on the stream comes after this.
            check(unsafe { sys::cuMemsetD8Async(address, 0, size as usize, context.stream.0) })?;
            memory.host_side = host.map(|pages| Pinned::new(context, pages)).transpose()?;
            Ok(memory)
        };
        allocate().map_err(|error| match error {
            Error::OutOfMemory { detail, .. } => Error::OutOfMemory { size, detail },
            error => error,
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.context.release(Resource::Device(self.address));
    }
}

pub(super) fn address(region: &Region) -> u64 {
    region.memory::<Memory>().address + region.offset
}

/// The host side of a region's whole allocation.
pub(super) fn host_side(region: &Region) -> &Pinned {
    region.memory::<Memory>().host_side.as_ref().expect("it has the placement Host")
}

/// Host memory that the GPU reads and writes.
pub(super) struct Pinned {
    context: Arc<Context>,
    pub(super) pages: Arc<Pages>,
    address: sys::CUdeviceptr,
}

impl Pinned {
    fn new(context: &Arc<Context>, pages: Arc<Pages>) -> Result<Self> {
        let _current = context.enter()?;
        Ok(Self { context: context.clone(), address: pin(&pages)?, pages })
    }

    /// Where the GPU reaches the byte at `offset`.
    pub(super) fn address(&self, offset: u64) -> u64 {
        self.address + offset
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.context.release(Resource::Pinned(self.pages.clone()));
    }
}

/// The driver's copies from ordinary memory wait with no deadline, so ours go through two pinned halves:
/// the host fills or empties one while the GPU is at the other.
pub(super) struct Staging {
    pinned: Pinned,
    /// The submission that last used each half.
    busy_until: [u64; 2],
    turn: usize,
}

impl Staging {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            pinned: Pinned::new(context, Pages::zeroed(2 * HALF as u64)?.into())?,
            busy_until: [0; 2],
            turn: 0,
        })
    }

    /// Returns the submission that ends it.
    pub(super) fn upload(&mut self, target: u64, bytes: &[u8], deadline: Instant) -> Result<u64> {
        for (piece, target) in bytes.chunks(HALF).zip((target..).step_by(HALF)) {
            let offset = self.turn_over();
            self.pinned.context.finish(self.busy_until[self.turn], deadline)?;
            self.pinned.pages.store(offset as usize, piece);
            self.copy(target, self.pinned.address(offset), piece.len())?;
        }
        Ok(self.busy_until[self.turn])
    }

    pub(super) fn download(&mut self, source: u64, bytes: &mut [u8], deadline: Instant) -> Result<()> {
        let mut arriving = None;
        for piece in bytes.chunks_mut(HALF).zip((source..).step_by(HALF)).map(Some).chain([None]) {
            let earlier = arriving.take();
            if let Some((piece, source)) = piece {
                let offset = self.turn_over();
                self.copy(self.pinned.address(offset), source, piece.len())?;
                arriving = Some((piece, offset, self.busy_until[self.turn]));
            }
            if let Some((piece, offset, submission)) = earlier {
                self.pinned.context.finish(submission, deadline)?;
                self.pinned.pages.load(offset as usize, piece);
            }
        }
        Ok(())
    }

    /// Takes the other half, and gives its offset.
    fn turn_over(&mut self) -> u64 {
        self.turn ^= 1;
        (self.turn * HALF) as u64
    }

    fn copy(&mut self, target: u64, source: u64, size: usize) -> Result<()> {
        let context = &self.pinned.context;
        let current = context.enter()?;
        context.copy(target, source, size, &current)?;
        self.busy_until[self.turn] = context.signal(&current)?;
        Ok(())
    }
}
