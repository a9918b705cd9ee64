//! A dispatch, as the command processor's registers describe it, and the launch of its waves.

use super::program::{Label, Pause, Program};
use super::transfer::{MAX_LDS, Memories};
use super::wave::{EXEC, LANES, Lanes, TTMP0, VECTORS, Wave};
use super::{Generation, field};
use crate::shader::{Cause, Execution, Fault, Memory, Port};

const MAX_GROUP_SIZE: u64 = 1024;
/// Rounding to nearest even, with subnormals kept: what compilers ask for, and all that is emulated.
const FLOAT_MODE: u32 = 0xf0;
/// How many instructions run between two questions whether to give up.
const PATIENCE: u64 = 1 << 16;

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
    pub fn run(&self, memory: &mut dyn Memory, cancelled: &dyn Fn() -> bool) -> Result<Execution, Fault> {
        let invalid = |reason| Fault { pc: self.entry, group: [0; 3], cause: Cause::InvalidDispatch(reason) };
        self.check().map_err(invalid)?;
        let registers = (8 * (field(self.rsrc1, 0, 6) + 1)).min(256);
        let mut program = Program::new(self.generation, registers);
        let mut launch = Launch {
            dispatch: self,
            entry: program.label(self.entry),
            program,
            memories: Memories::new(Port::new(memory), self.lds_size()),
            thread_ids: self.thread_ids(),
            idle: Vec::new(),
            cancelled,
            next_question: PATIENCE,
            barriers: 0,
        };
        let [width, height, depth] = if self.groups.contains(&0) { [0; 3] } else { self.groups };
        for group in
            (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
        {
            launch.run_group(group).map_err(|(pc, cause)| Fault { pc, group, cause: *cause })?;
        }
        Ok(launch.memories.port.finish(launch.program.instructions, launch.barriers, registers))
    }

    fn check(&self) -> Result<(), String> {
        let threads =
            self.group_size.iter().fold(1, |threads: u64, &size| threads.saturating_mul(size.into()));
        let float_mode = field(self.rsrc1, 12, 8);
        if !(1..=MAX_GROUP_SIZE).contains(&threads) {
            Err(format!("a workgroup of {:?} has not 1 to {MAX_GROUP_SIZE} threads", self.group_size))
        } else if self.lds_size() > MAX_LDS {
            Err(format!("a workgroup can have {MAX_LDS} bytes of LDS, not {}", self.lds_size()))
        } else if self.user_registers() > self.user_data.len() {
            Err(format!("{} user registers are more than COMPUTE_USER_DATA has", self.user_registers()))
        } else if float_mode != FLOAT_MODE {
            Err(format!("float mode {float_mode:#x} is not emulated, only {FLOAT_MODE:#x}"))
        } else {
            Ok(())
        }
    }

    fn lds_size(&self) -> usize {
        512 * field(self.rsrc2, 15, 9) as usize
    }

    fn user_registers(&self) -> usize {
        field(self.rsrc2, 1, 5) as usize
    }

    fn scratch_per_lane(&self) -> usize {
        let is_enabled = field(self.rsrc2, 0, 1) != 0 && field(self.tmpring_size, 0, 12) != 0;
        let per_wave = 256 * field(self.tmpring_size, 12, self.generation.pick(15, 18)) as usize;
        if is_enabled { per_wave / LANES } else { 0 }
    }

    /// The first EXEC and `v0` of each wave of a workgroup.
    fn thread_ids(&self) -> Vec<(u32, Lanes)> {
        let [width, height, depth] = self.group_size;
        let (threads, wanted_bits) = (width * height * depth, 10 * (field(self.rsrc2, 11, 2).min(2) + 1));
        let id =
            |thread| (thread % width) | (thread / width % height) << 10 | (thread / width / height) << 20;
        let wave = |first: u32| {
            let exec = !u32::MAX.unbounded_shl(threads - first);
            (exec, Lanes::from_fn(|lane| field(id(first + lane as u32), 0, wanted_bits)))
        };
        (0..threads).step_by(LANES).map(wave).collect()
    }

    fn set_scalars(&self, wave: &mut Wave, [x, y, z]: [u32; 3], index: usize) {
        let is_wanted = |axis: u32| field(self.rsrc2, 7 + axis, 1) != 0;
        let ids = (0..).zip([x, y, z]).filter(|&(axis, _)| is_wanted(axis)).map(|(_, id)| id);
        let user_data = self.user_data[..self.user_registers()].iter().copied();
        for (row, value) in (0..).zip(user_data.chain(ids.take(self.generation.pick(3, 0)))) {
            wave.set_scalar(row, value);
        }
        if self.generation == Generation::Rdna4 {
            wave.set_scalar(TTMP0 + 7, y & 0xffff | z << 16);
            wave.set_scalar(TTMP0 + 8, (index as u32) << 25);
            wave.set_scalar(TTMP0 + 9, x);
        }
    }
}

struct Launch<'a> {
    dispatch: &'a Dispatch,
    program: Program,
    entry: Label,
    memories: Memories<'a>,
    thread_ids: Vec<(u32, Lanes)>,
    /// Waves that have ended. Without barriers one serves them all, and stays in the host's cache.
    idle: Vec<Wave>,
    cancelled: &'a dyn Fn() -> bool,
    next_question: u64,
    barriers: u64,
}

impl Launch<'_> {
    fn run_group(&mut self, group: [u32; 3]) -> Result<(), (u64, Box<Cause>)> {
        let mut paused = Vec::new();
        for index in 0..self.thread_ids.len() {
            let mut wave = self.idle.pop().unwrap_or_else(|| Wave::new(self.dispatch.scratch_per_lane()));
            let (exec, ids) = self.thread_ids[index];
            self.dispatch.set_scalars(&mut wave, group, index);
            wave.set_scalar(EXEC, exec);
            wave.set_scalar(EXEC + 1, 0);
            wave[VECTORS] = ids;
            self.take_turn(wave, self.entry, &mut paused)?;
        }
        while !paused.is_empty() {
            // A barrier does not wait for waves that have ended.
            let is_open = paused.iter().all(|(_, pause)| matches!(pause, Pause::AtBarrier(_)));
            self.barriers += u64::from(is_open);
            for (wave, pause) in std::mem::take(&mut paused) {
                match pause {
                    Pause::Ready(label) => self.take_turn(wave, label, &mut paused)?,
                    Pause::AtBarrier(label) if is_open => self.take_turn(wave, label, &mut paused)?,
                    _ => paused.push((wave, pause)),
                }
            }
        }
        Ok(())
    }

    fn take_turn(
        &mut self,
        mut wave: Wave,
        from: Label,
        paused: &mut Vec<(Wave, Pause)>,
    ) -> Result<(), (u64, Box<Cause>)> {
        if self.program.instructions >= self.next_question {
            self.next_question = self.program.instructions + PATIENCE;
            if (self.cancelled)() {
                return Err((self.program.address(from), Box::new(Cause::Cancelled)));
            }
        }
        match self.program.run(&mut wave, &mut self.memories, from)? {
            Pause::Ended => self.idle.push(wave),
            pause => paused.push((wave, pause)),
        }
        Ok(())
    }
}
