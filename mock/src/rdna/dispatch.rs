//! A dispatch, as the command processor's registers describe it.

use super::{Cause, Fault, Generation};
use crate::shader::{Execution, Memory};

/// The registers that launch a wave32 kernel.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The chip's instruction set.
    pub generation: Generation,
    /// The address of the first instruction: `COMPUTE_PGM_LO` and `_HI`, shifted back.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1`: the number of vector registers, and the float mode.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`: scratch, the number of user registers, the ids wanted, and the LDS size.
    pub rsrc2: u32,
    /// `COMPUTE_TMPRING_SIZE`: the scratch memory of each wave.
    pub tmpring_size: u32,
    /// `COMPUTE_USER_DATA_0` to `_15`.
    pub user_data: [u32; 16],
    /// The number of workgroups along each axis.
    pub groups: [u32; 3],
    /// `COMPUTE_NUM_THREAD_X` to `_Z`.
    pub group_size: [u32; 3],
}

impl Dispatch {
    /// Runs every workgroup to its end. `cancelled` is asked every few milliseconds whether to give up.
    pub fn run(&self, _memory: &mut dyn Memory, _cancelled: &dyn Fn() -> bool) -> Result<Execution, Fault> {
        Err(Fault { pc: self.entry, group: [0; 3], cause: Cause::UnknownInstruction(Vec::new()) })
    }
}
