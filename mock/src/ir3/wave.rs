//! Up to 64 threads in lockstep.
//!
//! Lanes that part at a branch wait at their blocks. Those at the lowest address run first, so in
//! structured code they meet again where the GPU's `(jp)` marks would join them.

use std::array;

use super::Dispatch;
use super::group::Watchdog;
use super::isa::{Test, When};
use super::lanes::{Function, LANES, Mask, Operands, Row};
use super::program::{Block, Exit, GARBAGE, Program, STAGING, Step, Stop, Transfer};
use super::transfer::{Spaces, load, store};
use crate::shader::{Cause, Port, blend, vectorized};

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
    let mut memory = GARBAGE.to_le_bytes().repeat(bytes.div_ceil(size_of_val(&GARBAGE)));
    memory.truncate(bytes);
    memory
}

vectorized! {
    /// Runs a wave to its next barrier, or to its end.
    pub(super) fn resume(
        wave: &mut Wave,
        program: &Program,
        global: &mut Port,
        shared: &mut [u8],
        watchdog: &mut Watchdog,
    ) -> Result<(), Stop> {
        wave.run(program, global, shared, watchdog)
    }
}

/// With a mask, each result passes through a row of its own, from which only those lanes are taken.
#[inline(always)]
fn compute(function: Function, rows: &mut [Row], mut run: &[Operands], mask: Option<Mask>) {
    while let Some(&[target, a, b, c]) = run.first() {
        let staged = [[STAGING, a, b, c]];
        function.apply(rows, if mask.is_some() { &staged } else { run });
        let Some(mask) = mask else { return };
        let (before, from_target) = rows.split_at_mut(target.into());
        blend(&mut from_target[0].0, &before[usize::from(STAGING)].0, mask);
        run = &run[1..];
    }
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

    #[inline(always)]
    fn run(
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
        let (mut operands, mut active) = (block.operands.as_slice(), lanes & self.predicate);
        for step in &block.steps {
            let whole = active == self.present;
            let stop = |transfer: &Transfer, cause| Stop { instruction: transfer.instruction, cause };
            match *step {
                Step::Predicate(value) => {
                    let truth = rows[usize::from(program.predicates[0])].truth();
                    self.predicate = value.map_or(Mask::MAX, |value| if value { truth } else { !truth });
                    active = lanes & self.predicate;
                }
                Step::Compute { function, count, masked } => {
                    let run = operands.split_off(..count).expect("each step has its operands");
                    compute(function, rows, run, (masked && !whole).then_some(active));
                }
                _ if active == 0 => {}
                Step::Broadcast { target, source } => {
                    let value = rows[usize::from(source)].0[active.trailing_zeros() as usize];
                    rows[usize::from(target)] = Row::splat(value);
                }
                Step::Load(ref it) => {
                    load(it, rows, active, whole, &mut spaces).map_err(|cause| stop(it, cause))?
                }
                Step::Store(ref it) => {
                    store(it, rows, active, &mut spaces).map_err(|cause| stop(it, cause))?
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn taken(&self, program: &Program, when: When) -> Mask {
        match when {
            When::Always => Mask::MAX,
            When::If(test) => self.passing(program, test),
            When::Either(first, second) => self.passing(program, first) | self.passing(program, second),
            When::Both(first, second) => self.passing(program, first) & self.passing(program, second),
        }
    }

    #[inline(always)]
    fn passing(&self, program: &Program, Test { component, inverted }: Test) -> Mask {
        let truth = self.rows[usize::from(program.predicates[usize::from(component)])].truth();
        if inverted { !truth } else { truth }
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
