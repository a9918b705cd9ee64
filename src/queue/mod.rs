//! Lists of commands for one device.

mod bound;
mod check;
mod plan;
mod slot;

use std::mem;
use std::sync::Arc;

pub use bound::BoundQueue;
use bound::{Rule, SlottedCopy, Use};
use plan::{Plan, Stage};
use slot::SlotId;
pub use slot::{Arg, Operand, Slot, SlotValue};

use crate::backend::{Argument, Engine, Exec, Op, Reuse};
use crate::error::require;
use crate::link::{Field, Stream, Transfer};
use crate::{Access, Buffer, Device, Error, HostBuffer, Program, Result, Signal};

/// A list of commands that behave as if they ran one after another.
///
/// Barriers are put in where two commands touch the same bytes and one of them writes; other commands may
/// overlap. A queue's submissions are in order too, but two queues are ordered only by signals.
///
/// Commands chain. If one is refused, [`Self::submit`] or [`Self::bind`] gives its error and nothing runs.
pub struct Queue {
    device: Device,
    stream: Arc<Stream>,
    plan: Plan,
    uses: Vec<Use>,
    copies: Vec<SlottedCopy>,
    label: Option<Arc<str>>,
    error: Option<Error>,
}

impl Queue {
    pub(crate) fn new(device: &Device, engine: Engine) -> Self {
        Self {
            device: device.clone(),
            stream: Arc::default(),
            plan: Plan::new(engine),
            uses: Vec::new(),
            copies: Vec::new(),
            label: None,
            error: None,
        }
    }

    /// Holds later commands until `signal` is at least `value`. Other queues go on meanwhile.
    pub fn wait(&mut self, signal: impl Into<Operand<Signal>>, value: impl Into<Operand<u64>>) -> &mut Self {
        let (signal, value, (segment, draft)) = (signal.into(), value.into(), self.plan.at(Stage::Wait));
        let field = Field::Wait(draft.waits.len());
        draft.waits.push((signal.value, value.value));
        self.uses.extend([signal.slot, value.slot].into_iter().flatten().map(Use::at(
            segment,
            field,
            Rule::Any,
        )));
        self
    }

    /// Raises `signal` to `value` once earlier commands have finished and their writes are visible.
    pub fn signal(
        &mut self,
        signal: impl Into<Operand<Signal>>,
        value: impl Into<Operand<u64>>,
    ) -> &mut Self {
        let (signal, value, (segment, draft)) = (signal.into(), value.into(), self.plan.at(Stage::Signal));
        let field = Field::Signal(draft.signals.len());
        draft.signals.push((signal.value, value.value));
        self.uses.extend([signal.slot, value.slot].into_iter().flatten().map(Use::at(
            segment,
            field,
            Rule::Any,
        )));
        self
    }

    /// Names the next launch in profiles and recordings.
    pub fn label(&mut self, label: impl Into<Arc<str>>) -> &mut Self {
        self.label = Some(label.into());
        self
    }

    /// Launches `program` on a grid of workgroups.
    pub fn exec(
        &mut self,
        program: &Program,
        groups: impl Into<Operand<[u32; 3]>>,
        arguments: impl IntoIterator<Item: Into<Arg>>,
    ) -> &mut Self {
        self.attempt(|queue| {
            queue.push_exec(program, groups.into(), &mut arguments.into_iter().map(Into::into))
        })
    }

    fn push_exec(
        &mut self,
        program: &Program,
        groups: Operand<[u32; 3]>,
        given: &mut dyn Iterator<Item = Arg>,
    ) -> Result<()> {
        let (link, kernel) = (self.device.link(), program.kernel());
        let name = &kernel.entry;
        require!(self.plan.engine == Engine::Compute, "a copy queue cannot launch kernel {name:?}");
        require!(program.device == self.device, "kernel {name:?} is loaded on another device");
        check::groups(link, kernel, groups.value)?;
        let mut arguments = Vec::with_capacity(kernel.params.len());
        let mut slots: Vec<(usize, SlotId)> = Vec::new();
        for (index, Arg { value, slot }) in given.enumerate() {
            arguments.push(check::argument(link, kernel, index, value)?);
            slots.extend(slot.map(|slot| (index, slot)));
        }
        let (wanted, count) = (kernel.params.len(), arguments.len());
        require!(count == wanted, "kernel {name:?} takes {wanted} arguments, but was given {count}");

        let buffer_slots = slots
            .iter()
            .filter(|(index, slot)| slot.roams && matches!(arguments[*index], Argument::Memory(_)));
        let anywhere =
            buffer_slots.filter_map(|(index, _)| kernel.params[*index].access()).max_by_key(|a| a.writes());
        let exec = Exec {
            program: program.loaded.clone(),
            groups: groups.value,
            arguments,
            label: self.label.take(),
        };
        let (segment, op) = self.plan.push(Op::Exec(exec), anywhere);
        let fields = slots.into_iter().map(|(index, slot)| (Field::Argument { op, index }, slot));
        for (field, slot) in fields.chain(groups.slot.map(|slot| (Field::Groups { op }, slot))) {
            self.uses.push(Use { slot, segment, field, rule: Rule::Launch(program.loaded.clone()) });
        }
        Ok(())
    }

    /// Copies `source` to `target`, which has the same size and does not overlap it.
    ///
    /// Either may be on another device. The bytes then go through the host, after that device's running work,
    /// and neither can be a slot.
    pub fn copy(
        &mut self,
        target: impl Into<Operand<Buffer>>,
        source: impl Into<Operand<Buffer>>,
    ) -> &mut Self {
        self.attempt(|queue| queue.push_copy(target.into(), source.into()))
    }

    fn push_copy(&mut self, target: Operand<Buffer>, source: Operand<Buffer>) -> Result<()> {
        check::copy(&target.value.region, &source.value.region)?;
        let anywhere = target.slot.map(|_| Access::Write).or(source.slot.map(|_| Access::Read));
        if target.value.size() == 0 {
            require!(anywhere.is_none(), "a copy of 0 bytes cannot have slots, since a copy keeps its size");
            return Ok(());
        }
        if [&target, &source].iter().any(|end| end.value.device() != &self.device) {
            require!(anywhere.is_none(), "a copy that has an end on another device cannot have slots");
            let end = |buffer: Buffer| (buffer.device().link().clone(), buffer.region);
            self.plan.at(Stage::Transfer).1.transfer =
                Some(Transfer { target: end(target.value), source: end(source.value) });
            return Ok(());
        }
        let ends = [target.value.region, source.value.region];
        if anywhere.is_some() {
            self.copies.push(ends.clone());
        }
        let slots = (target.slot, source.slot);
        let roams = [slots.0, slots.1].iter().flatten().any(|slot| slot.roams);
        let [target, source] = ends;
        let (segment, op) = self.plan.push(Op::Copy { target, source }, anywhere.filter(|_| roams));
        let rule = || Rule::Copy(self.copies.len() - 1);
        self.uses.extend(slots.0.map(|slot| Use {
            slot,
            segment,
            field: Field::CopyTarget { op },
            rule: rule(),
        }));
        self.uses.extend(slots.1.map(|slot| Use {
            slot,
            segment,
            field: Field::CopySource { op },
            rule: rule(),
        }));
        Ok(())
    }

    /// Stores the GPU's clock as a `u64` of ticks, once earlier commands have finished. `target` is 8 bytes at
    /// a multiple of 8, and [`crate::DeviceInfo::tick_ns`] gives the length of a tick.
    pub fn timestamp(&mut self, target: &Buffer) -> &mut Self {
        self.attempt(|queue| {
            let (link, target) = (queue.device.link(), &target.region);
            if link.info.tick_ns.is_none() {
                return Err(Error::Unsupported(format!("{} has no timestamps", link.name)));
            }
            check::local(link, target)?;
            let (size, offset) = (target.size, target.offset);
            require!(
                size == 8 && offset.is_multiple_of(8),
                "a timestamp needs 8 bytes at a multiple of 8, not {size} at {offset}"
            );
            queue.plan.push(Op::Timestamp(target.clone()), None);
            Ok(())
        })
    }

    /// Has later commands start after earlier ones end, and see all memory afresh. A submission starts with
    /// one, so this is only for accesses that a kernel's parameters do not declare.
    pub fn memory_barrier(&mut self) -> &mut Self {
        self.plan.push(Op::MemoryBarrier, None);
        self
    }

    /// Shows later commands what the host stored in `buffer`. Store nothing more until they have finished.
    pub fn flush(&mut self, buffer: impl Into<Operand<HostBuffer>>) -> &mut Self {
        self.attempt(|queue| queue.push_host_range(Stage::Flush, buffer.into()))
    }

    /// Shows the host what earlier commands wrote to `buffer`. Load it once a later signal is reached.
    pub fn invalidate(&mut self, buffer: impl Into<Operand<HostBuffer>>) -> &mut Self {
        self.attempt(|queue| queue.push_host_range(Stage::Invalidate, buffer.into()))
    }

    fn push_host_range(&mut self, stage: Stage, buffer: Operand<HostBuffer>) -> Result<()> {
        let region = buffer.value.0.region;
        check::local(self.device.link(), &region)?;
        let (segment, draft) = self.plan.at(stage);
        let field = match stage {
            Stage::Flush => Field::Flush(draft.work.flushes.push(region)),
            _ => Field::Invalidation(draft.work.invalidations.push(region)),
        };
        self.uses.extend(buffer.slot.map(Use::at(segment, field, Rule::Local)));
        Ok(())
    }

    /// The barriers that the commands so far have needed.
    pub fn barriers(&self) -> usize {
        self.plan.barriers()
    }

    /// Starts the commands without waiting for them, and empties the queue. Slots have their first values.
    pub fn submit(&mut self) -> Result<()> {
        self.take(Reuse::Once)?.submit()
    }

    /// Encodes the commands into GPU memory, to be submitted many times, and empties the queue.
    pub fn bind(&mut self) -> Result<BoundQueue> {
        self.take(Reuse::Often)
    }

    fn take(&mut self, reuse: Reuse) -> Result<BoundQueue> {
        let (uses, copies) = (mem::take(&mut self.uses), mem::take(&mut self.copies));
        self.label = None;
        if let Some(error) = self.error.take() {
            self.plan.clear();
            return Err(error);
        }
        let segments = self.plan.encode(self.device.link(), reuse)?;
        Ok(BoundQueue::new(self.device.clone(), self.stream.clone(), segments, uses, copies))
    }

    fn attempt(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) -> &mut Self {
        if self.error.is_none() {
            self.error = add(self).err();
        }
        self
    }
}
