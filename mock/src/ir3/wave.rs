//! Up to 64 threads in lockstep.
//!
//! Lanes that part at a branch wait at their blocks. Those at the lowest address run first, so in
//! structured code they meet again where the GPU's `(jp)` marks would join them.

use std::array;

use super::Dispatch;
use super::group::Watchdog;
use super::isa::{Test, When};
use super::lanes::{LANES, Mask, Row};
use super::program::{Block, Exit, GARBAGE, Program, STAGING, Step, Stop};
use super::transfer::Spaces;
use crate::shader::{Cause, Port};

pub(super) struct Wave {
    rows: Vec<Row>,
    private: Vec<u8>,
    local_id: [Row; 3],
    /// The lanes that have a thread.
    present: Mask,
    /// The lanes that have not ended, by the block that they run next, from last to first.
    waiting: Vec<(usize, Mask)>,
    /// The lanes that `predt` or `predf` lets through.
    predicate: Mask,
    executed: u64,
}

/// Memory that has not been written yet.
pub(super) fn garbage(bytes: usize) -> Vec<u8> {
    GARBAGE.to_le_bytes().into_iter().cycle().take(bytes).collect()
}

impl Wave {
    /// The wave of a workgroup that starts at thread `first`.
    pub fn new(dispatch: &Dispatch, program: &Program, first: u32) -> Self {
        let [columns, rows, layers] = dispatch.group_size;
        let local_id = [(1, columns), (columns, rows), (columns * rows, layers)]
            .map(|(stride, size)| Row(array::from_fn(|lane| (first + lane as u32) / stride % size)));
        let threads = (dispatch.threads() - u64::from(first)).min(LANES as u64);
        Self {
            rows: program.rows.clone(),
            private: garbage(dispatch.private_bytes as usize * LANES),
            local_id,
            present: Mask::MAX >> (LANES as u64 - threads),
            waiting: Vec::new(),
            predicate: Mask::MAX,
            executed: 0,
        }
    }

    pub fn start(&mut self, program: &Program, group: [u32; 3]) {
        for (ids, values) in [(program.local_id, self.local_id), (program.group_id, group.map(Row::splat))] {
            ids.into_iter().flatten().zip(values).for_each(|(id, value)| self.rows[usize::from(id)] = value);
        }
        (self.predicate, self.executed) = (Mask::MAX, 0);
        self.waiting.push((program.entry, self.present));
    }

    pub fn ended(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Runs to the next barrier, or to the end.
    pub fn run(
        &mut self,
        program: &Program,
        global: &mut Port,
        shared: &mut [u8],
        watchdog: &mut Watchdog,
    ) -> Result<(), Stop> {
        while let Some((index, lanes)) = self.waiting.pop() {
            let block = &program.blocks[index];
            self.executed += u64::from(block.instructions);
            let checked = watchdog.check(block.instructions, self.executed);
            checked.map_err(|cause| Stop { instruction: block.start, cause })?;
            self.run_steps(program, block, lanes, global, shared)?;
            match block.exit {
                Exit::Next => self.wait_at(index + 1, lanes),
                _ if self.predicate != Mask::MAX => {
                    let cause =
                        Cause::Unsupported("control flow between `predt` and `prede`".to_owned()).into();
                    return Err(Stop { instruction: block.start + block.instructions - 1, cause });
                }
                Exit::Branch { when, block } => {
                    let taken = self.taken(program, when);
                    self.wait_at(block, lanes & taken);
                    self.wait_at(index + 1, lanes & !taken);
                }
                Exit::Barrier => {
                    self.wait_at(index + 1, lanes);
                    break;
                }
                Exit::End => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn run_steps(
        &mut self,
        program: &Program,
        block: &Block,
        lanes: Mask,
        global: &mut Port,
        shared: &mut [u8],
    ) -> Result<(), Stop> {
        let mut spaces = Spaces { global, shared, private: &mut self.private };
        let rows = self.rows.as_mut_slice();
        for step in &block.steps {
            let active = lanes & self.predicate;
            let whole = active == self.present;
            match *step {
                Step::Predicate(value) => {
                    let truth = rows[usize::from(program.predicates[0])].truth();
                    self.predicate = value.map_or(Mask::MAX, |value| if value { truth } else { !truth });
                }
                _ if active == 0 => {}
                Step::Compute { kernel, target, sources, masked } if whole || !masked => {
                    kernel(rows, target.into(), sources);
                }
                Step::Compute { kernel, target, sources, .. } => {
                    kernel(rows, STAGING.into(), sources);
                    let (before, from_target) = rows.split_at_mut(target.into());
                    from_target[0].blend(&before[usize::from(STAGING)], active);
                }
                Step::Broadcast { target, source } => {
                    let value = rows[usize::from(source)].0[active.trailing_zeros() as usize];
                    rows[usize::from(target)] = Row::splat(value);
                }
                Step::Transfer(mover, ref transfer) => {
                    let moved = mover(transfer, rows, active, whole, &mut spaces);
                    moved.map_err(|cause| Stop { instruction: transfer.instruction, cause })?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn taken(&self, program: &Program, when: When) -> Mask {
        let passing = |Test { component, inverted }| {
            let truth = self.rows[usize::from(program.predicates[usize::from(component)])].truth();
            if inverted { !truth } else { truth }
        };
        match when {
            When::Always => Mask::MAX,
            When::If(test) => passing(test),
            When::Either(first, second) => passing(first) | passing(second),
            When::Both(first, second) => passing(first) & passing(second),
        }
    }

    fn wait_at(&mut self, block: usize, lanes: Mask) {
        if lanes != 0 {
            match self.waiting.binary_search_by(|(other, _)| block.cmp(other)) {
                Ok(position) => self.waiting[position].1 |= lanes,
                Err(position) => self.waiting.insert(position, (block, lanes)),
            }
        }
    }
}
