//! Buffers. WebGPU cannot keep one mapped while the GPU uses it, so a host buffer's host side is a copy.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::Gpu;
use crate::Result;
use crate::backend::{Placement, Region};

pub(super) const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
/// WebGPU moves and binds whole words, and binds at least one. This covers a view at a buffer's very end.
pub(super) const PADDING: u64 = 8;

pub(super) type HostSide = Arc<Mutex<Vec<u8>>>;

pub(super) struct Memory {
    pub(super) buffer: wgpu::Buffer,
    host: HostSide,
}

impl Memory {
    pub(super) fn new(gpu: &Gpu, size: u64, placement: Placement) -> Result<Self> {
        let buffer = gpu.checked(size, || gpu.buffer((size + PADDING) / 4 * 4, USAGE))?;
        let host = vec![0; if placement == Placement::Host { size as usize } else { 0 }];
        Ok(Self { buffer, host: Arc::new(host.into()) })
    }
}

/// The host side of a region's whole allocation.
pub(super) fn host_side(region: &Region) -> &HostSide {
    &region.memory::<Memory>().host
}

/// The whole words that hold `size` bytes at `offset`.
pub(super) fn words(offset: u64, size: u64) -> Range<u64> {
    offset / 4 * 4..(offset + size).next_multiple_of(4)
}

pub(super) fn binding(buffer: &wgpu::Buffer, offset: u64, size: u64) -> wgpu::BindingResource<'_> {
    let size = NonZeroU64::new(size.next_multiple_of(4).max(4));
    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
}
