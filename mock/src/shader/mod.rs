//! What both shader emulators share: the way to GPU memory, and the check for a missing barrier.
//!
//! A GPU model implements [`Memory`] through its page tables. An emulator runs one dispatch against
//! a `Port` on it, which yields the dispatch's [`Footprint`]. The model hands that to [`Hazards`].

mod fault;
mod footprint;
mod half;
mod hazard;
mod lanes;
mod mirror;
mod port;
mod values;

pub use fault::{Cause, Fault};
pub(crate) use fault::{Outcome, ensure_room};
pub(crate) use footprint::ByteSet;
pub use footprint::Footprint;
pub(crate) use half::Half;
pub use hazard::{Hazard, Hazards};
pub(crate) use lanes::{blend, by_lane, each_lane, mask_of, vectorized};
pub(crate) use port::Port;
pub use port::{Access, Memory, MemoryFault, PAGE_SIZE, Protection};
pub(crate) use values::{Local, Values, load_local, store_local};

/// What a finished dispatch did.
#[derive(Debug, Default)]
pub struct Execution {
    /// The bytes that it read and wrote, its own code included.
    pub footprint: Footprint,
    /// The 32-bit registers of each thread.
    pub registers: u32,
    /// How much work it was.
    pub counts: Counts,
}

/// The work of one dispatch, or of several added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Instructions executed, each counted once for its whole wave.
    pub instructions: u64,
    /// Bytes loaded from GPU memory, summed over lanes.
    pub bytes_read: u64,
    /// Bytes stored to GPU memory, summed over lanes.
    pub bytes_written: u64,
    /// The barriers that workgroups passed.
    pub barriers: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.barriers += other.barriers;
    }
}
