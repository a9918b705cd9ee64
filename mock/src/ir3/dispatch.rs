//! A dispatch, as the command processor's registers describe it.

use super::group::Workgroup;
use super::lower::lower;
use crate::shader::{Cause, Execution, Fault, Memory, Port};

const MAX_THREADS: u64 = 1024;
const MAX_SHARED: u32 = 32 << 10;
/// The most that `MEMSIZEPERITEM` can express.
const MAX_PRIVATE: u32 = 255 * 512;

/// The state that launches a compute kernel.
#[derive(Clone, Debug, Default)]
pub struct Dispatch<'a> {
    /// The address of the program: `SP_CS_BASE`.
    pub code: u64,
    /// The length of the program in instructions. Only those that can be reached are fetched.
    pub instructions: u32,
    /// The instruction at which it starts.
    pub entry: u32,
    /// `FULLREGFOOTPRINT`: the four-component full registers of a thread.
    pub full_registers: u32,
    /// `HALFREGFOOTPRINT`: the four-component half registers of a thread.
    pub half_registers: u32,
    /// `MERGEDREGS`: whether the half registers overlap the full ones.
    pub merged_registers: bool,
    /// The shared memory of a workgroup, in bytes.
    pub shared_bytes: u32,
    /// The private memory of a thread, in bytes. It is kept apart from GPU memory.
    pub private_bytes: u32,
    /// The first of three register components that receive the local id.
    pub local_id_register: Option<u8>,
    /// The first of three register components that receive the workgroup id.
    pub group_id_register: Option<u8>,
    /// The words of the constant file that are both loaded and enabled.
    pub constants: &'a [u32],
    /// Whether a half constant is half a word. `CONSTANT_DEMOTION_ENABLE` makes it a whole one, narrowed.
    pub packed_half_constants: bool,
    /// The descriptors of the sampled images.
    pub textures: &'a [[u32; 16]],
    /// The descriptors of the samplers.
    pub samplers: &'a [[u32; 4]],
    /// The address of the table of border colours.
    pub border_colors: u64,
    /// The descriptors of the writable images.
    pub uavs: &'a [[u32; 16]],
    /// The number of workgroups along each axis.
    pub groups: [u32; 3],
    /// The threads of a workgroup along each axis.
    pub group_size: [u32; 3],
    /// How many instructions one wave may execute before it counts as endless. `None` sets no limit.
    pub wave_budget: Option<u64>,
}

impl Dispatch<'_> {
    /// Runs every workgroup to its end. `cancelled` is asked every few milliseconds whether to give up.
    pub fn run(&self, memory: &mut dyn Memory, cancelled: &dyn Fn() -> bool) -> Result<Execution, Fault> {
        let fault = |instruction: u32, group, cause| Fault {
            pc: self.code.wrapping_add(u64::from(instruction) * 8),
            group,
            cause,
        };
        let mut port = Port::new(memory);
        self.check().map_err(|cause| fault(self.entry, [0; 3], cause))?;
        let program = lower(self, &mut port).map_err(|stop| fault(stop.instruction, [0; 3], *stop.cause))?;
        let mut workgroup = Workgroup::new(self, &program, cancelled);
        let [columns, rows, layers] = self.groups;
        for id in (0..layers).flat_map(|z| (0..rows).flat_map(move |y| (0..columns).map(move |x| [x, y, z])))
        {
            workgroup.run(id, &mut port).map_err(|stop| fault(stop.instruction, id, *stop.cause))?;
        }
        let (full, half) = (4 * self.full_registers, 2 * self.half_registers);
        Ok(port.finish(
            workgroup.executed(),
            workgroup.barriers,
            if self.merged_registers { full.max(half) } else { full + half },
        ))
    }

    pub(super) fn threads(&self) -> u64 {
        self.group_size.iter().fold(1, |product, &size| product.saturating_mul(size.into()))
    }

    fn check(&self) -> Result<(), Cause> {
        let problem = if !(1..=MAX_THREADS).contains(&self.threads()) {
            format!("a workgroup of {:?} is not within 1 to {MAX_THREADS} threads", self.group_size)
        } else if self.shared_bytes > MAX_SHARED {
            format!("{} bytes of shared memory exceed {MAX_SHARED}", self.shared_bytes)
        } else if self.private_bytes > MAX_PRIVATE {
            format!("{} bytes of private memory exceed {MAX_PRIVATE}", self.private_bytes)
        } else {
            return Ok(());
        };
        Err(Cause::InvalidDispatch(problem))
    }
}
