//! Buffers. WebGPU cannot keep one mapped while the GPU uses it, so a host buffer's host side is a copy.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::Gpu;
use crate::Result;
use crate::backend::Region;
use crate::backend::host_side::HostSide;

pub(super) const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
/// WebGPU moves and binds whole words, and binds at least one. This covers a view at a buffer's very end.
pub(super) const PADDING: u64 = 8;

pub(super) struct Memory {
    pub(super) buffer: wgpu::Buffer,
    host: Arc<HostSide>,
}

impl Memory {
    pub(super) fn new(gpu: &Gpu, size: u64, host: HostSide) -> Result<Self> {
        let buffer = gpu.checked(size, || gpu.buffer((size + PADDING) / 4 * 4, USAGE))?;
        Ok(Self { buffer, host: Arc::new(host) })
    }
}

/// The host side of a region's whole allocation.
pub(super) fn host_side(region: &Region) -> &Arc<HostSide> {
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
