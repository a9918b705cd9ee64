//! Code in VRAM, and the scratch memory that its kernels spill to.

use std::sync::Arc;

use crate::code::{CodeObject, Signature};
use crate::pm4::Dispatch;
use crate::vram::{Block, Heap};
use crate::{Generation, Result, Shaders};

/// As in tinygrad, scratch is sized for 64 lanes, and every kernel gets some.
const LANES: u32 = 64;
const LEAST_SCRATCH: u32 = 128;
// COMPUTE_TMPRING_SIZE.
const WAVESIZE_SHIFT: u32 = 12;
const WAVESIZE_UNIT: u32 = 256;
const MOST_WAVES: u32 = (1 << WAVESIZE_SHIFT) - 1;

/// A code object in VRAM.
#[derive(Debug)]
pub struct Library {
    pub(super) object: CodeObject,
    pub(super) block: Block,
}

/// Scratch memory for every wave that can run at once. A kernel that needs more gets a new one, since the
/// layout cannot change under running waves.
#[derive(Debug)]
pub(super) struct Scratch {
    block: Block,
    bytes_per_lane: u32,
    layout: u32,
}

impl Scratch {
    fn new(heap: &Heap, shaders: Shaders, bytes_per_lane: u32) -> Result<Self> {
        let bytes_per_lane = bytes_per_lane.max(LEAST_SCRATCH).next_power_of_two();
        let waves = shaders.compute_units.saturating_mul(shaders.scratch_slots_per_unit);
        let wave_size = bytes_per_lane * LANES;
        let layout =
            (wave_size / WAVESIZE_UNIT) << WAVESIZE_SHIFT | (waves / shaders.engines).min(MOST_WAVES);
        Ok(Self { block: heap.allocate(u64::from(wave_size) * u64::from(waves))?, bytes_per_lane, layout })
    }
}

/// A kernel that is ready to launch. Keep it until the last batch that uses it is submitted.
#[derive(Debug)]
pub struct Program {
    pub(super) dispatch: Dispatch<'static>,
    _memory: (Arc<Library>, Arc<Scratch>),
}

/// Makes programs, and lets them share scratch memory.
pub(super) struct Loader {
    generation: Generation,
    shaders: Shaders,
    scratch: Option<Arc<Scratch>>,
}

impl Loader {
    pub fn new(generation: Generation, shaders: Shaders) -> Self {
        Self { generation, shaders, scratch: None }
    }

    pub fn program(
        &mut self,
        heap: &Heap,
        library: &Arc<Library>,
        signature: Signature<'_>,
    ) -> Result<Program> {
        let kernel = library.object.kernel(signature, self.shaders)?;
        let scratch = match &self.scratch {
            Some(scratch) if scratch.bytes_per_lane >= kernel.scratch_size => scratch,
            _ => self.scratch.insert(Arc::new(Scratch::new(heap, self.shaders, kernel.scratch_size)?)),
        };
        let dispatch = Dispatch {
            entry: library.block.address() + kernel.entry,
            resources: kernel.resources(self.generation),
            scratch: scratch.block.address(),
            scratch_layout: scratch.layout,
            user_data: &[],
            workgroup: signature.workgroup,
            groups: [0; 3],
        };
        Ok(Program { dispatch, _memory: (Arc::clone(library), Arc::clone(scratch)) })
    }
}
