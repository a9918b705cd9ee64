//! Queues that are encoded once and submitted many times.

use std::sync::Arc;

use super::check;
use super::slot::SlotId;
use crate::backend::{Loaded, Region};
use crate::error::require;
use crate::link::{Field, Link, Patch, Segment, Stream, Value};
use crate::sync::Mutex;
use crate::{Device, Result, Slot, SlotValue};

/// One place where a slot is used.
pub(super) struct Use {
    pub(super) slot: SlotId,
    pub(super) segment: usize,
    pub(super) field: Field,
    pub(super) rule: Rule,
}

impl Use {
    pub(super) fn at(segment: usize, field: Field, rule: Rule) -> impl Fn(SlotId) -> Self {
        move |slot| Self { slot, segment, field, rule: rule.clone() }
    }
}

/// What a new value must meet there.
#[derive(Clone)]
pub(super) enum Rule {
    Any,
    /// It is on the queue's device.
    Local,
    /// It suits this program.
    Launch(Arc<Loaded>),
    /// It suits the slotted copy of this number.
    Copy(usize),
}

/// The target and the source of a copy that has a slot, as last set.
pub(super) type SlottedCopy = [Region; 2];

/// Commands in GPU memory. Submitting them costs the host the same however many there are.
pub struct BoundQueue {
    device: Device,
    stream: Arc<Stream>,
    /// Each with the changes for its next run.
    segments: Vec<(Arc<Mutex<Segment>>, Vec<Patch>)>,
    /// Sorted by slot.
    uses: Vec<Use>,
    copies: Vec<SlottedCopy>,
}

impl BoundQueue {
    pub(super) fn new(
        device: Device,
        stream: Arc<Stream>,
        segments: Vec<Arc<Mutex<Segment>>>,
        mut uses: Vec<Use>,
        copies: Vec<SlottedCopy>,
    ) -> Self {
        uses.sort_by_key(|used| used.slot);
        let segments = segments.into_iter().map(|segment| (segment, Vec::new())).collect();
        Self { device, stream, segments, uses, copies }
    }

    /// Gives a slot a new value for later submissions. Only the words that change are rewritten.
    ///
    /// If it is anything but a signal or a signal's value, the next submission first waits for the last.
    pub fn set<T: SlotValue>(&mut self, slot: &Slot<T>, value: T) -> Result<&mut Self> {
        let (link, value) = (self.device.link(), value.to_value());
        let first = self.uses.partition_point(|used| used.slot < slot.id);
        let uses = self.uses[first..].iter().take_while(|used| used.slot == slot.id);
        require!(uses.clone().next().is_some(), "the queue has no command that uses this slot");
        uses.clone().try_for_each(|used| used.check(link, &self.copies, &value))?;
        for used in uses {
            if let (Rule::Copy(copy), Value::Memory(region)) = (&used.rule, &value) {
                self.copies[*copy][usize::from(matches!(used.field, Field::CopySource { .. }))] =
                    region.clone();
            }
            self.segments[used.segment].1.push((used.field, value.clone()));
        }
        Ok(self)
    }

    /// Starts the commands, after the queue's earlier submissions, without waiting for them.
    pub fn submit(&mut self) -> Result<()> {
        // Not checked in `set`, so that two slots can swap their buffers.
        self.copies.iter().try_for_each(|[target, source]| check::copy(target, source))?;
        let link = self.device.link();
        self.segments
            .iter_mut()
            .try_for_each(|(segment, patches)| link.submit(&self.stream, segment, patches))
    }
}

impl Use {
    fn check(&self, link: &Link, copies: &[SlottedCopy], value: &Value) -> Result<()> {
        match (&self.rule, self.field, value) {
            (Rule::Launch(program), _, Value::Groups(groups)) => {
                check::groups(link, &program.kernel, *groups)
            }
            (Rule::Launch(program), Field::Argument { index, .. }, _) => {
                check::argument(link, &program.kernel, index, value.clone()).map(drop)
            }
            (Rule::Copy(copy), _, Value::Memory(region)) => {
                let (old, new) = (copies[*copy][0].size, region.size);
                require!(old == new, "a copy of {old} bytes cannot be given a buffer of {new} bytes");
                check::local(link, region)
            }
            (Rule::Local, _, Value::Memory(region)) => check::local(link, region),
            _ => Ok(()),
        }
    }
}
