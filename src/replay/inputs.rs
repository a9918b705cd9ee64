//! Sends the GPU the inputs that the host has changed, and no others.

use crate::backend::Region;
use crate::{ALIGNMENT, Buffer, HostBuffer, Result, Slot};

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
}

impl Feed {
    pub(super) fn new(buffer: &Buffer) -> Result<Self> {
        let buffer = HostBuffer(buffer.clone());
        let slot = Slot::new(buffer.view(0, 0)?);
        Ok(Self { provided: buffer.size() == 0, buffer, changed: false, slot, leg: 0, flushed: 0 })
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
