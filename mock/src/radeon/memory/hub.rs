//! Address translation: a hub's set-up, its invalidation engine, and the walk of the page tables.
//!
//! The entry bits are those of Linux's `amdgpu_vm.h`. Only VMID 0, with four levels, is modelled.

use std::ops::Range;

use super::{PAGE, SYSTEM};
use crate::Complaint;
use crate::radeon::boot::Delay;
use crate::radeon::machine::Machine;
use crate::radeon::registers::HubReg::{self, *};
use crate::radeon::registers::{Hub, Setting};
use crate::radeon::rules::{BAD_PAGE_TABLE, BAD_SETTING, BOOT_ORDER, MISSING_POLL, PAGE_FAULT};

const VALID: u64 = 1 << 0;
const IN_SYSTEM: u64 = 1 << 1;
const ADDRESS: u64 = 0xFFFF_FFFF_F000;
const UNCACHED: u64 = 3;
const LEVEL_SHIFTS: [u32; 4] = [39, 30, 21, 12];

/// VMID 0, and every level of entries in both TLBs.
const FULL_INVALIDATION: u32 = 0xF8_0001;
const INVALIDATE_ALL: u32 = 0b11;

const SETTINGS: [Setting<HubReg>; 9] = [
    (MC_VM_MX_L1_TLB_CNTL, 0x59, 0x59),
    (VM_L2_CNTL, 0x1, 0x1),
    (VM_CONTEXT0_CNTL, 0x7F, 0x7),
    (MC_VM_AGP_BOT, 0xFF_FFFF, 0xFF_FFFF),
    (MC_VM_AGP_TOP, 0xFF_FFFF, 0),
    (MC_VM_SYSTEM_APERTURE_DEFAULT_ADDR_LSB, 0, 0),
    (VM_L2_PROTECTION_FAULT_DEFAULT_ADDR_LO32, 0, 0),
    (VM_INVALIDATE_ENG17_ADDR_RANGE_LO32, 0xFFFF_FFFE, 0xFFFF_FFFE),
    (VM_INVALIDATE_ENG17_ADDR_RANGE_HI32, 0x1F, 0x1F),
];

/// A kind of access, with the bit that allows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Execute = 1 << 4,
    Read = 1 << 5,
    Write = 1 << 6,
}

/// Consecutive physical addresses.
#[derive(Debug, Clone)]
pub struct Span {
    pub range: Range<u64>,
    pub cached: bool,
    pub writable: bool,
}

/// What a hub's registers say.
#[derive(Clone)]
struct Context {
    aperture: Range<u64>,
    addresses: Range<u64>,
    root: u64,
}

#[derive(Default)]
pub struct Hubs {
    contexts: [Option<Context>; 2],
    acknowledgements: [Option<Delay>; 2],
    pub semaphore_held: bool,
}

impl Machine {
    pub fn write_hub(&mut self, hub: Hub, register: HubReg, value: u32) -> Result<(), Complaint> {
        let (hubs, caches) = (&mut self.blocks.hubs, &mut self.memory.caches);
        match register {
            VM_INVALIDATE_ENG17_REQ => {
                hubs.acknowledgements[hub as usize] = Some(Delay::new(&self.config));
                if value & FULL_INVALIDATION == FULL_INVALIDATION {
                    caches.invalidate_tlb(hub);
                }
                if hub == Hub::MM && !hubs.semaphore_held {
                    return Err(MISSING_POLL.broken("the MM hub is invalidated without its semaphore"));
                }
            }
            VM_L2_CNTL2 if value & INVALIDATE_ALL == INVALIDATE_ALL => {
                caches.invalidate_tlb(hub);
                caches.acknowledge_tlb(hub);
            }
            _ => hubs.contexts[hub as usize] = None,
        }
        Ok(())
    }

    pub fn read_acknowledgement(&mut self, hub: Hub) -> u32 {
        let done = self.blocks.hubs.acknowledgements[hub as usize].as_mut().is_some_and(Delay::poll);
        if done {
            self.memory.caches.acknowledge_tlb(hub);
        }
        done.into()
    }

    pub fn take_semaphore(&mut self) -> Result<u32, Complaint> {
        match std::mem::replace(&mut self.blocks.hubs.semaphore_held, true) {
            false => Ok(1),
            true => Err(BOOT_ORDER.broken("the MM hub's semaphore is taken again, but was never released")),
        }
    }

    /// The VRAM offset of `len` bytes at a memory-controller address, which `user` was given.
    pub fn in_frame_buffer(&self, user: &str, address: u64, len: u64) -> Result<u64, Complaint> {
        let (base, size) = (self.config.frame_buffer_base(), self.config.vram_size());
        address.checked_sub(base).filter(|offset| offset.saturating_add(len) <= size).ok_or_else(|| {
            let end = base + size;
            BAD_SETTING
                .broken(format!("{user} is at {address:#x}, outside the frame buffer {base:#x}..{end:#x}"))
        })
    }

    /// Translates `len` bytes. A fault in the GC hub is also reported as hardware reports it.
    pub fn translate(
        &mut self,
        hub: Hub,
        mut address: u64,
        mut len: u64,
        permission: Permission,
    ) -> Result<Vec<Span>, Complaint> {
        let context = self.context(hub)?;
        let mut spans = Vec::new();
        while len > 0 {
            let mut span = self.walk(hub, &context, address, permission).inspect_err(|_| {
                if hub == Hub::GC {
                    self.raise_page_fault(address, permission == Permission::Write);
                }
            })?;
            let taken = len.min(span.range.end - span.range.start);
            span.range.end = span.range.start + taken;
            if span.range.start >= SYSTEM {
                self.check_bridge_access(&span.range)?;
            } else if span.range.end > self.config.vram_size() {
                let detail =
                    format!("{address:#x} is mapped to {:#x}, which is beyond VRAM", span.range.start);
                return Err(BAD_PAGE_TABLE.broken(detail));
            }
            spans.push(span);
            (address, len) = (address + taken, len - taken);
        }
        Ok(spans)
    }

    pub fn check_hub(&mut self, hub: Hub) -> Result<(), Complaint> {
        self.context(hub).map(drop)
    }

    fn context(&mut self, hub: Hub) -> Result<Context, Complaint> {
        if let Some(context) = &self.blocks.hubs.contexts[hub as usize] {
            return Ok(context.clone());
        }
        let user = &format!("the {hub:?} hub");
        if self.registers.written((hub, VM_CONTEXT0_CNTL)).is_none() {
            return Err(BOOT_ORDER.broken(format!("{user} is needed before it is set up")));
        }
        self.registers
            .require(user, SETTINGS.map(|(register, mask, value)| ((hub, register), mask, value)))?;
        let pair = |low, high| self.registers.pair(user, (hub, low), (hub, high));
        let aperture = pair(MC_VM_SYSTEM_APERTURE_LOW_ADDR, MC_VM_SYSTEM_APERTURE_HIGH_ADDR)?;
        let aperture = (aperture & 0x3FFF_FFFF) << 18..((aperture >> 32) + 1) << 18;
        let first = pair(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32, VM_CONTEXT0_PAGE_TABLE_START_ADDR_HI32)?;
        let last = pair(VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32, VM_CONTEXT0_PAGE_TABLE_END_ADDR_HI32)?;
        let root = pair(VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32, VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_HI32)?;
        self.in_frame_buffer(&format!("the system aperture of {user}"), aperture.start, PAGE)?;
        let addresses = (first << 12) & ADDRESS..((last << 12) & ADDRESS) + PAGE;
        Ok(self.blocks.hubs.contexts[hub as usize].insert(Context { aperture, addresses, root }).clone())
    }

    /// Returns the physical addresses from that of `address` to the end of its page.
    fn walk(
        &mut self,
        hub: Hub,
        context: &Context,
        address: u64,
        permission: Permission,
    ) -> Result<Span, Complaint> {
        let fault =
            |why: &str| PAGE_FAULT.broken(format!("{permission:?} access to {address:#x} faults: {why}"));
        if context.aperture.contains(&address) {
            let base = self.config.frame_buffer_base();
            return Ok(Span {
                range: address - base..context.aperture.end - base,
                cached: false,
                writable: true,
            });
        } else if !context.addresses.contains(&address) {
            return Err(fault("it is outside the range of the page tables"));
        }
        let (leaf_flag, type_shift) = if self.config.is_gfx12() { (1 << 63, 54) } else { (1 << 54, 48) };
        let relative = address - context.addresses.start;
        let mut entry = context.root;
        for shift in LEVEL_SHIFTS {
            let malformed = |entry: u64, why: &str| {
                BAD_PAGE_TABLE.broken(format!("the entry {entry:#x} on the way to {address:#x} {why}"))
            };
            if entry & (VALID | IN_SYSTEM) != VALID || entry & ADDRESS >= self.config.vram_size() {
                return Err(malformed(entry, "does not point to a table by its offset in VRAM"));
            }
            let place = (entry & ADDRESS) + (relative >> shift & 0x1FF) * 8;
            let fresh = self.memory.caches.check_entry(hub, place);
            self.note(fresh);
            entry = u64::from_le_bytes(self.memory.load(place));
            let (size, flagged) = (1u64 << shift, entry & leaf_flag != 0);
            if entry & VALID == 0 {
                return Err(fault("it is not mapped"));
            } else if !flagged && size > PAGE {
                continue;
            } else if size == PAGE && flagged != self.config.is_gfx12() {
                return Err(malformed(entry, "has the wrong leaf flag for a 4 KiB page of this chip"));
            } else if shift == LEVEL_SHIFTS[0] {
                return Err(malformed(entry, "is a leaf in the root table"));
            } else if entry & permission as u64 == 0 {
                return Err(fault("the page does not allow it"));
            }
            if !self.fragment_holds(place, entry, relative, size) {
                return Err(malformed(entry, "has a fragment that its neighbours do not continue"));
            }
            let start = (entry & ADDRESS) + if entry & IN_SYSTEM != 0 { SYSTEM } else { 0 };
            return Ok(Span {
                range: start + relative % size..start + size,
                cached: entry >> type_shift & 3 != UNCACHED,
                writable: entry & Permission::Write as u64 != 0,
            });
        }
        unreachable!("every entry of the last level is a leaf")
    }

    /// A TLB takes one entry for its whole fragment, so the first and the last in this table must be in line.
    fn fragment_holds(&self, place: u64, entry: u64, relative: u64, size: u64) -> bool {
        let entries = ((PAGE << (entry >> 7 & 0x1F)) / size).clamp(1, 512);
        let position = relative / size % entries;
        [0, entries - 1].into_iter().all(|other| {
            let neighbour = u64::from_le_bytes(self.memory.load(place - position * 8 + other * 8));
            neighbour & VALID != 0
                && (neighbour & ADDRESS) + position * size == (entry & ADDRESS) + other * size
        })
    }
}
