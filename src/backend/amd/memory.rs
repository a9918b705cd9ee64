//! VRAM, and the copy on the host that stands in for a mapping: over USB neither side can reach the other.

use std::sync::Arc;

use hcq_amdgpu::queue::{Block, Destination, Fetch};

use crate::backend::Region;
use crate::backend::host_side::HostSide;

pub(super) struct Memory {
    block: Block,
    host: Option<Arc<HostSide>>,
}

impl Memory {
    pub(super) fn new(block: Block, host: Option<HostSide>) -> Self {
        Self { block, host: host.map(Arc::new) }
    }
}

impl Destination for HostSide {
    fn fill(&self, offset: usize, bytes: &[u8]) {
        self.store(offset, bytes);
    }
}

/// The GPU address of a region.
pub(super) fn address(region: &Region) -> u64 {
    region.memory::<Memory>().block.address() + region.offset
}

/// The host side of a region's whole allocation.
pub(super) fn host_side(region: &Region) -> &Arc<HostSide> {
    region
        .memory::<Memory>()
        .host
        .as_ref()
        .expect("the shared layer asks only host buffers for their host side")
}

/// Brings the host's copy of a region up to date.
pub(super) fn fetch(region: &Region) -> Fetch {
    let to = host_side(region).clone();
    Fetch { from: address(region), len: region.size as usize, to, offset: region.offset as usize }
}
