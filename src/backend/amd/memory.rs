//! VRAM, and the copy on the host that stands in for a mapping: over USB neither side can reach the other.

use std::sync::Arc;

use hcq_amdgpu::queue::{Block, Destination, Fetch};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use zerocopy::FromZeros;

use crate::backend::{Placement, Region};
use crate::{Error, Result};

pub(super) struct Memory {
    block: Block,
    host: Option<Arc<HostSide>>,
}

impl Memory {
    pub(super) fn new(block: Block, size: u64, placement: Placement) -> Result<Self> {
        let host = (placement == Placement::Host).then(|| u8::new_vec_zeroed(size as usize)).transpose();
        let host = host
            .map_err(|_| Error::OutOfMemory { size, detail: "the host has no room for its copy".into() })?;
        Ok(Self { block, host: host.map(|bytes| Arc::new(HostSide(bytes.into()))) })
    }

    fn host(&self) -> &Arc<HostSide> {
        self.host.as_ref().expect("the shared layer asks only host buffers for their host side")
    }
}

struct HostSide(Mutex<Vec<u8>>);

impl Destination for HostSide {
    fn fill(&self, offset: usize, bytes: &[u8]) {
        self.0.lock()[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// The GPU address of a region.
pub(super) fn address(region: &Region) -> u64 {
    region.memory::<Memory>().block.address() + region.offset
}

/// The host's copy of a region.
pub(super) fn host_side(region: &Region) -> MappedMutexGuard<'_, [u8]> {
    let whole = region.memory::<Memory>().host().0.lock();
    MutexGuard::map(whole, |bytes| &mut bytes[region.offset as usize..][..region.size as usize])
}

/// Brings the host's copy of a region up to date.
pub(super) fn fetch(region: &Region) -> Fetch {
    let to = region.memory::<Memory>().host().clone();
    Fetch { from: address(region), len: region.size as usize, to, offset: region.offset as usize }
}
