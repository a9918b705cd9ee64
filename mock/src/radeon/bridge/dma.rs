//! The bridge's memory as the GPU sees it, and the DMA engine that moves it over USB.
//!
//! The engine tells nobody when an upload has landed. So the checks here follow what the host can know, and
//! not what happens to be true in the mock: a race is refused even where the driver wins it.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::{SYSTEM, overlap};
use crate::radeon::rules::{BRIDGE_PROTOCOL, BRIDGE_WINDOW, EARLY_TRIGGER, EARLY_TURN, UNLANDED_UPLOAD};

const SECTOR: u64 = 512;
const SLOT: u64 = 16 << 10;
const TO_HOST: u16 = 1 << 15;

pub const SRAM: Range<u64> = SYSTEM + 0x20_0000..SYSTEM + 0x28_0000;
const FENCE_PAGE: Range<u64> = SYSTEM + 0x82_0000..SYSTEM + 0x82_1000;
const TRIGGER_PAGE: Range<u64> = SYSTEM + 0x82_2000..SYSTEM + 0x82_3000;
/// The only bytes of those two pages that the GPU is known to be able to write safely.
const FENCE: Range<u64> = FENCE_PAGE.start + 0x800..FENCE_PAGE.start + 0x808;
const TRIGGER: Range<u64> = TRIGGER_PAGE.start + 0xC..TRIGGER_PAGE.start + 0x10;

/// What the 8051 sees of those windows: its address, the length, and the GPU's address.
const VIEWS: [(u64, u64, u64); 3] =
    [(0xF000, 0x1000, SRAM.start), (0xA000, 0x1000, FENCE_PAGE.start), (0xB800, 0x200, TRIGGER_PAGE.start)];

/// The physical addresses of bytes in the 8051's memory, if the GPU can reach them.
pub(super) fn window_of(address: u16, len: usize) -> Option<Range<u64>> {
    VIEWS.iter().find_map(|&(first, size, start)| {
        let offset = u64::from(address).checked_sub(first).filter(|offset| offset + len as u64 <= size)?;
        Some(start + offset..start + offset + len as u64)
    })
}

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

#[derive(Default)]
enum Armed {
    #[default]
    Nothing,
    Upload(Range<u64>),
    Download {
        range: Range<u64>,
        /// The number of the transfer that armed it.
        since: u64,
        triggered: bool,
    },
}

/// How much the host knows about its last upload.
#[derive(Default)]
enum Knowledge {
    #[default]
    Landed,
    /// The GPU has not yet read the last sector, which is this one.
    Sent(Range<u64>),
    /// The GPU has read it, and has since written these fences.
    Seen(Vec<Range<u64>>),
}

#[derive(Default)]
pub struct Dma {
    armed: Armed,
    knowledge: Knowledge,
    /// Sectors on their way to the SRAM, oldest first, with their addresses.
    in_flight: VecDeque<(u64, Vec<u8>)>,
    /// The old low byte of the last fence, which a read of several bytes may still catch.
    torn: Option<(u64, u8)>,
    /// The armed download has timed out, so the host may have given up on it.
    pub overdue: bool,
    /// Whether an upload has come since the host last flushed HDP.
    pub unflushed: bool,
    /// The numbers of the transfers that last moved data in each direction.
    pub last_upload: u64,
    pub last_download: u64,
}

impl Dma {
    pub(super) fn reopen(&mut self) {
        self.armed = Armed::Nothing;
        self.knowledge = Knowledge::Landed;
    }

    pub fn awaited_trigger(&self) -> Option<Range<u64>> {
        matches!(self.armed, Armed::Download { triggered: false, .. }).then_some(TRIGGER)
    }

    /// Streams and DMA share the bulk endpoints.
    pub(super) fn check_endpoint_is_free(&self, to_host: bool) -> Result<(), Complaint> {
        match (&self.armed, to_host) {
            (Armed::Download { .. }, true) if self.overdue => Ok(()),
            (Armed::Download { .. }, true) | (Armed::Upload(_), false) => {
                Err(BRIDGE_PROTOCOL.broken("a stream starts on the endpoint for which DMA is armed"))
            }
            _ => Ok(()),
        }
    }

    /// Notes that the GPU has read `range` of the SRAM.
    pub fn gpu_read(&mut self, range: &Range<u64>) {
        if matches!(&self.knowledge, Knowledge::Sent(last_sector) if overlap(last_sector, range)) {
            self.knowledge = Knowledge::Seen(Vec::new());
        }
    }

    /// Notes a write by which the GPU reports its progress.
    pub fn gpu_fenced(&mut self, range: &Range<u64>) {
        if let Knowledge::Seen(fences) = &mut self.knowledge
            && !fences.contains(range)
        {
            fences.push(range.clone());
        }
    }

    pub fn host_read(&mut self, range: &Range<u64>) {
        if matches!(&self.knowledge, Knowledge::Seen(fences) if fences.iter().any(|it| overlap(it, range))) {
            self.knowledge = Knowledge::Landed;
        }
    }

    pub fn check_landed(&self, range: &Range<u64>) -> Result<(), Complaint> {
        match self.in_flight.iter().find(|(start, _)| overlap(&(*start..start + SECTOR), range)) {
            None => Ok(()),
            Some((start, _)) => Err(UNLANDED_UPLOAD.broken(format!(
                "the SRAM at {:#x} is copied, but no poll has shown that its upload has landed",
                start - SRAM.start
            ))),
        }
    }
}

impl Machine {
    pub(super) fn arm_dma(&mut self, value: u16, index: u16) -> Result<(), Complaint> {
        let [first_slot, slots] = index.to_le_bytes().map(u64::from);
        let (start, len) = (SRAM.start + first_slot * SLOT, u64::from(value & !TO_HOST) * SECTOR);
        let room = slots.max(1) * SLOT;
        if len == 0 || len > room || start + room > SRAM.end {
            let detail = format!("F2 cannot move {len} bytes through {slots} slots from slot {first_slot}");
            return Err(BRIDGE_PROTOCOL.broken(detail));
        }
        let dma = &mut self.bridge.dma;
        dma.overdue = false;
        if value & TO_HOST == 0 {
            dma.armed = Armed::Upload(start..start + len);
            return Ok(());
        }
        dma.armed =
            Armed::Download { range: start..start + len, since: self.counts.transfers, triggered: false };
        let missing = match dma.knowledge {
            Knowledge::Landed => return Ok(()),
            Knowledge::Sent(_) => "the GPU has not read its last sector",
            Knowledge::Seen(_) => "the host has read no fence that was written after it",
        };
        Err(EARLY_TURN
            .broken(format!("a download is armed while the last upload may not have landed: {missing}")))
    }

    pub(super) fn upload(&mut self, bytes: &[u8]) -> Result<(), Complaint> {
        let dma = &mut self.bridge.dma;
        let range = match std::mem::take(&mut dma.armed) {
            Armed::Upload(range) if range.end - range.start == bytes.len() as u64 => range,
            _ => return Err(unannounced("OUT", bytes.len())),
        };
        self.counts.dma_bytes_out += bytes.len() as u64;
        dma.knowledge = Knowledge::Sent(range.end - SECTOR..range.end);
        dma.unflushed = true;
        dma.last_upload = self.counts.transfers;
        if self.config.late_landing {
            let sectors = bytes.chunks(SECTOR as usize).map(<[u8]>::to_vec);
            dma.in_flight.extend((range.start..).step_by(SECTOR as usize).zip(sectors));
        } else {
            self.memory.write(range.start, bytes);
        }
        self.host_caused(&range);
        Ok(())
    }

    pub(super) fn download(&mut self, bytes: &mut [u8]) -> Result<(), Complaint> {
        match std::mem::take(&mut self.bridge.dma.armed) {
            Armed::Download { range, .. } if range.end - range.start == bytes.len() as u64 => {
                self.memory.read(range.start, bytes);
            }
            _ => return Err(unannounced("IN", bytes.len())),
        }
        self.counts.dma_bytes_in += bytes.len() as u64;
        self.bridge.dma.last_download = self.counts.transfers;
        Ok(())
    }

    pub(super) fn peek(&mut self, address: u16, bytes: &mut [u8]) -> Result<(), Complaint> {
        self.check_no_half_doorbell();
        let range = window_of(address, bytes.len()).ok_or_else(|| outside_windows(address))?;
        self.land_next(&range);
        self.memory.read(range.start, bytes);
        let dma = &mut self.bridge.dma;
        dma.host_read(&range);
        // The 8051 reads upwards, so a write between two of its reads gives an old byte below new ones.
        if let Some((at, old)) = dma.torn.take_if(|(at, _)| range.contains(at))
            && range.contains(&(at + 1))
        {
            bytes[(at - range.start) as usize] = old;
            self.schedule.gpu_wrote(&range);
        }
        Ok(())
    }

    pub(super) fn poke(&mut self, address: u16, byte: u8) -> Result<(), Complaint> {
        let range = window_of(address, 1).ok_or_else(|| outside_windows(address))?;
        self.memory.write(range.start, &[byte]);
        self.bridge.dma.torn = None;
        self.host_caused(&range);
        Ok(())
    }

    /// Lands sectors up to the next that falls in `range`, and says whether there was one.
    pub fn land_next(&mut self, range: &Range<u64>) -> bool {
        let in_flight = &mut self.bridge.dma.in_flight;
        let found = in_flight.iter().position(|(start, _)| overlap(&(*start..start + SECTOR), range));
        for (start, sector) in in_flight.drain(..found.map_or(0, |index| index + 1)) {
            self.memory.write(start, &sector);
        }
        found.is_some()
    }

    /// The PSP is slow enough that an upload has landed when it looks, and its answer tells the host so.
    pub fn land_for_psp(&mut self) {
        while self.land_next(&SRAM) {}
        self.bridge.dma.knowledge = Knowledge::Landed;
    }

    pub fn check_bridge_access(&self, range: &Range<u64>) -> Result<(), Complaint> {
        self.pcie.check_way_up()?;
        if [SRAM, FENCE_PAGE, TRIGGER_PAGE].iter().any(|window| contains(window, range)) {
            return Ok(());
        }
        let (start, end) = (range.start - SYSTEM, range.end - SYSTEM);
        Err(BRIDGE_WINDOW.broken(format!("the bridge has no memory at PCIe addresses {start:#x}..{end:#x}")))
    }

    /// Comes before the GPU writes `range`. `cause` is the last transfer that the write had to wait for.
    pub fn gpu_writes_bridge(&mut self, range: &Range<u64>, cause: u64) -> Result<(), Complaint> {
        let dma = &mut self.bridge.dma;
        let address = range.start - SYSTEM;
        match &mut dma.armed {
            Armed::Download { range: armed, triggered: true, .. } if overlap(armed, range) => {
                Err(BRIDGE_WINDOW.broken(format!("the GPU writes {address:#x} while the host downloads it")))
            }
            _ if contains(&SRAM, range) => Ok(()),
            _ if contains(&FENCE, range) => {
                let mut old = [0];
                self.memory.read(range.start, &mut old);
                dma.torn = self.config.torn_fences.then_some((range.start, old[0]));
                Ok(())
            }
            _ if *range != TRIGGER => {
                Err(BRIDGE_WINDOW.broken(format!("the GPU writes {address:#x}, which may disturb DMA")))
            }
            Armed::Download { since, triggered: triggered @ false, .. } => {
                *triggered = true;
                (cause > *since).then_some(()).ok_or_else(|| {
                    EARLY_TRIGGER.broken(format!(
                        "the trigger could run from transfer {cause} on, but only transfer {since} armed the download"
                    ))
                })
            }
            _ => Err(EARLY_TRIGGER.broken("the GPU triggers a download, but none is armed")),
        }
    }
}

fn unannounced(endpoint: &str, len: usize) -> Complaint {
    BRIDGE_PROTOCOL.broken(format!("neither a stream nor DMA expects a bulk {endpoint} of {len} bytes"))
}

fn outside_windows(address: u16) -> Complaint {
    BRIDGE_PROTOCOL.broken(format!("bridge address {address:#x} is in no window that is modelled"))
}
