//! Sends the GPU the inputs that the host has changed, and no others.

use crate::backend::Region;
use crate::{ALIGNMENT, BoundQueue, Buffer, HostBuffer, Result, Slot, Span};

/// The state of one input between frames.
pub(super) struct Feed {
    pub(super) buffer: HostBuffer,
    /// Whether it has ever been given a value.
    pub(super) provided: bool,
    /// Whether the host has stored a value that the GPU has not seen.
    pub(super) changed: bool,
    /// The flush that may start at this input, and the leg that holds it.
    pub(super) slot: Slot<HostBuffer>,
    pub(super) leg: usize,
    /// The bytes that the slot now covers.
    flushed: u64,
    /// Where the commands read it.
    readers: Vec<Reader>,
    /// Whether another device reads it, in which case it stays in its own buffer.
    pub(super) crosses: bool,
    /// What the commands read in place of `buffer`.
    lent: Option<Buffer>,
}

/// A range of an input that one leg reads.
struct Reader {
    leg: usize,
    span: Span,
    slot: Slot<Buffer>,
}

impl Feed {
    pub(super) fn new(buffer: &Buffer) -> Result<Self> {
        let buffer = HostBuffer(buffer.clone());
        let slot = Slot::new(buffer.view(0, 0)?);
        let (provided, readers) = (buffer.size() == 0, Vec::new());
        Ok(Self {
            provided,
            buffer,
            changed: false,
            slot,
            leg: 0,
            flushed: 0,
            readers,
            crosses: false,
            lent: None,
        })
    }

    /// The slot through which a command of this leg reads `span`.
    pub(super) fn reader(&mut self, leg: usize, span: Span) -> Result<Slot<Buffer>> {
        let slot = Slot::apart(self.buffer.0.view(span.offset, span.size)?);
        self.readers.push(Reader { leg, span, slot: slot.clone() });
        Ok(slot)
    }

    /// Has the commands read `lent`, or else the input's own buffer.
    pub(super) fn point(&mut self, queues: &mut [BoundQueue], lent: Option<&Buffer>) -> Result<()> {
        let place = |buffer: &Buffer| buffer.region.addresses().start;
        if lent.map(place) != self.lent.as_ref().map(place) {
            self.lent = lent.cloned();
            let buffer = lent.unwrap_or(&self.buffer);
            for Reader { leg, span, slot } in &self.readers {
                queues[*leg].set(slot, buffer.view(span.offset, span.size)?)?;
            }
        }
        Ok(())
    }

    fn start(&self) -> u64 {
        self.buffer.region.addresses().start
    }
}

/// Calls `set` on each flush that must change, so that a run of changed neighbours is one transfer.
/// `order` lists the feeds by address.
pub(super) fn plan_flushes(
    feeds: &mut [Feed],
    order: &[usize],
    mut set: impl FnMut(&Feed, HostBuffer) -> Result<()>,
) -> Result<()> {
    // The end of the run that this feed is to be joined to.
    let mut run = None;
    for (position, &index) in order.iter().enumerate().rev() {
        let feed = &feeds[index];
        let end = run.unwrap_or(feed.start() + feed.buffer.size());
        let before = position.checked_sub(1).map(|position| &feeds[order[position]]);
        let joins = |before: &Feed| {
            before.changed
                && before.buffer.region.allocation.base == feed.buffer.region.allocation.base
                && before.start() + before.buffer.size().next_multiple_of(ALIGNMENT) == feed.start()
        };
        run = (feed.changed && before.is_some_and(joins)).then_some(end);
        let size = if feed.changed && run.is_none() { end - feed.start() } else { 0 };
        if size != feed.flushed {
            let region = Region { size, ..feed.buffer.region.clone() };
            set(feed, HostBuffer(Buffer::new(feed.buffer.device(), region)))?;
            feeds[index].flushed = size;
        }
    }
    Ok(())
}

/// The feeds that are not empty, by address.
pub(super) fn order(feeds: &[Feed]) -> Vec<usize> {
    let mut order: Vec<_> = (0..feeds.len()).filter(|&index| feeds[index].buffer.size() > 0).collect();
    order.sort_by_key(|&index| feeds[index].start());
    order
}
