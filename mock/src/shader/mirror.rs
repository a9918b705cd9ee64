//! A dispatch's copy of an aligned stretch of GPU memory.
//!
//! Its pages lie side by side, as they do for the GPU. So a wave finds it once, and each lane needs only an offset.

use std::cell::RefCell;
use std::iter;

use zerocopy::{FromZeros, IntoBytes};

use super::footprint::{ByteSet, PageUse};
use super::port::Moved;
use super::values::{Value, with_length};
use super::{Access, Footprint, Memory, MemoryFault, PAGE_SIZE, Protection, each_lane, mask_of};

pub const MIRROR_SIZE: usize = 2 << 20;
/// Any offset has room for a lane's value behind it, which spares the bounds checks. The odd size also keeps
/// a byte and its flags from looking alike to the host's store buffer.
const PADDED_SIZE: usize = MIRROR_SIZE + 1344;
const PAGES: usize = MIRROR_SIZE / PAGE_SIZE;
const MAX_SPARES: usize = 32;

thread_local! {
    /// Mirrors of earlier dispatches. The host takes longer to map new pages than a small kernel takes to run.
    static SPARES: RefCell<Vec<Box<Mirror>>> = const { RefCell::new(Vec::new()) };
}

#[derive(FromZeros)]
pub struct Mirror {
    bytes: [u8; PADDED_SIZE],
    /// For each kind of access, a flag for each byte. Setting bits would make each lane wait for the one before.
    touched: [[bool; PADDED_SIZE]; 2],
    /// For each kind of access, the pages that are ready for it. Those open to writes are open to reads.
    open: [[bool; PAGES]; 2],
    writable: [bool; PAGES],
    /// The GPU's address of the first byte.
    base: u64,
}

impl Mirror {
    /// One with no page in it yet.
    pub fn take(base: u64) -> Box<Self> {
        let spare = SPARES.with_borrow_mut(Vec::pop);
        let mut mirror = spare.unwrap_or_else(|| Self::new_box_zeroed().expect("the host has memory"));
        mirror.base = base;
        mirror
    }

    pub fn recycle(mut self: Box<Self>) {
        for (open, touched) in iter::zip(&mut self.open, &mut self.touched) {
            pages_in(open).for_each(|page| touched.as_chunks_mut::<PAGE_SIZE>().0[page].fill(false));
            open.fill(false);
        }
        SPARES.with_borrow_mut(|spares| spares.extend((spares.len() < MAX_SPARES).then_some(self)));
    }

    /// Notes an access to bytes of one page, and gives them.
    #[inline(always)]
    pub fn touch(
        &mut self,
        memory: &mut dyn Memory,
        access: Access,
        offset: u32,
        length: usize,
    ) -> Moved<&mut [u8]> {
        let offset = offset as usize % MIRROR_SIZE;
        if !self.open[access as usize][offset / PAGE_SIZE] {
            self.open(memory, access, offset)?;
        }
        self.touched[access as usize][offset..offset + length].fill(true);
        Ok(&mut self.bytes[offset..offset + length])
    }

    #[cold]
    fn open(&mut self, memory: &mut dyn Memory, access: Access, offset: usize) -> Moved {
        let (address, page) = (self.base + offset as u64, offset / PAGE_SIZE);
        let fault = |reason| Box::new(MemoryFault { address, access, reason });
        if !self.open[Access::Read as usize][page] {
            let loaded = memory
                .load_page(address - address % PAGE_SIZE as u64, &mut self.bytes.as_chunks_mut().0[page]);
            self.writable[page] = loaded.map_err(fault)? == Protection::ReadWrite;
            self.open[Access::Read as usize][page] = true;
        }
        if access == Access::Write && !self.writable[page] {
            return Err(fault("the page is read-only".to_owned()));
        }
        self.open[access as usize][page] = true;
        Ok(())
    }

    /// Loads `length` bytes for every lane.
    #[inline(never)]
    pub fn gather(
        &mut self,
        memory: &mut dyn Memory,
        offsets: &[u32],
        length: usize,
        values: &mut [Value],
    ) -> Moved {
        with_length!(length, {
            for (value, &offset) in iter::zip(values, offsets) {
                value.as_mut_bytes()[..length].copy_from_slice(self.touch(
                    memory,
                    Access::Read,
                    offset,
                    length,
                )?);
            }
        });
        Ok(())
    }

    /// Stores `length` bytes for each active lane.
    #[inline(never)]
    pub fn scatter(
        &mut self,
        memory: &mut dyn Memory,
        offsets: &[u32],
        active: u64,
        length: usize,
        values: &[Value],
    ) -> Moved {
        with_length!(length, {
            for lane in each_lane(active) {
                let bytes = &values[lane].as_bytes()[..length];
                self.touch(memory, Access::Write, offsets[lane], length)?.copy_from_slice(bytes);
            }
        });
        Ok(())
    }

    /// Stores what was written, and notes what was touched.
    pub fn write_back(&self, memory: &mut dyn Memory, footprint: &mut Footprint) {
        for page in pages_in(&self.open[Access::Read as usize]) {
            let touched = |access: Access| match self.open[access as usize][page] {
                true => ByteSet::from_flags(&self.touched[access as usize].as_chunks().0[page]),
                false => ByteSet::default(),
            };
            let used = PageUse { read: touched(Access::Read), written: touched(Access::Write) };
            let address = self.base + (page * PAGE_SIZE) as u64;
            for run in used.written.runs() {
                memory.store(address + run.start as u64, &self.bytes[page * PAGE_SIZE..][run]);
            }
            footprint.pages.push((address, used));
        }
    }
}

fn pages_in(flags: &[bool; PAGES]) -> impl Iterator<Item = usize> {
    let groups = flags.as_chunks().0.iter().enumerate();
    groups.flat_map(|(index, group)| each_lane(mask_of(group)).map(move |bit| index * group.len() + bit))
}
