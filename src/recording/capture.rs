//! Notes what devices are given while a [`crate::Recorder`] listens.

use std::ops::Range;
use std::sync::Weak;

use crate::Result;
use crate::backend::{Op, Region};
use crate::link::{Link, Work};
use crate::ranges::Ranges;

/// Bytes, and their first address in the space of [`Region::addresses`].
pub(super) struct Piece {
    pub(super) start: u64,
    pub(super) bytes: Vec<u8>,
}

impl Piece {
    pub(super) fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }

    pub(super) fn slice(&self, addresses: &Range<u64>) -> &[u8] {
        &self.bytes[(addresses.start - self.start) as usize..(addresses.end - self.start) as usize]
    }
}

pub(super) enum Event {
    /// An op, and the number of the device that ran it.
    Op(Op, usize),
    HostWrite(Piece),
}

#[derive(Default)]
pub(crate) struct Capture {
    pub(super) links: Vec<Weak<Link>>,
    pub(super) events: Vec<Event>,
    /// What memory held when the recording began, where that was read.
    pub(super) snapshots: Vec<Piece>,
    /// The memory whose contents follow from the snapshots and the events.
    known: Ranges,
}

impl Capture {
    /// Notes work that is about to start. `download` reads memory as that work will find it.
    pub(crate) fn work(
        &mut self,
        link: &Link,
        work: &Work,
        download: impl Fn(&Region, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for region in &work.flushes.active {
            let mut bytes = vec![0; region.size as usize];
            link.backend.load(region, &mut bytes)?;
            self.host_write(region, bytes);
        }
        let device = self.links.iter().position(|known| std::ptr::eq(known.as_ptr(), link)).unwrap_or(0);
        for op in work.ops.iter().filter(|op| !matches!(op, Op::Barrier | Op::Timestamp(_))) {
            let mut read = Vec::new();
            op.for_each_region(|region, access| read.extend(access.reads().then(|| region.clone())));
            read.iter().try_for_each(|region| self.snapshot(region, &download))?;
            op.for_each_region(|region, _| self.known.insert(region.addresses()));
            self.events.push(Event::Op(op.clone(), device));
        }
        Ok(())
    }

    pub(crate) fn host_write(&mut self, target: &Region, bytes: Vec<u8>) {
        self.known.insert(target.addresses());
        self.events.push(Event::HostWrite(Piece { start: target.addresses().start, bytes }));
    }

    /// Notes a copy through the host, which found `bytes` in its source.
    pub(crate) fn transfer(&mut self, target: &Region, source: &Region, bytes: &[u8]) {
        let Some(device) = self.device_of(source) else { return self.host_write(target, bytes.into()) };
        let found = Piece { start: source.addresses().start, bytes: bytes.into() };
        for gap in self.known.gaps(&found.addresses()) {
            self.snapshots.push(Piece { start: gap.start, bytes: found.slice(&gap).into() });
        }
        self.known.insert(source.addresses());
        self.known.insert(target.addresses());
        self.events.push(Event::Op(Op::Copy { target: target.clone(), source: source.clone() }, device));
    }

    /// Reads the parts of a region whose contents are not known yet.
    pub(super) fn snapshot(
        &mut self,
        region: &Region,
        download: impl Fn(&Region, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let addresses = region.addresses();
        for gap in self.known.gaps(&addresses) {
            let mut bytes = vec![0; (gap.end - gap.start) as usize];
            download(&region.view(gap.start - addresses.start, gap.end - gap.start)?, &mut bytes)?;
            self.snapshots.push(Piece { start: gap.start, bytes });
            self.known.insert(gap);
        }
        Ok(())
    }

    pub(super) fn device_of(&self, region: &Region) -> Option<usize> {
        self.links.iter().position(|link| link.ptr_eq(&region.allocation.link))
    }
}
