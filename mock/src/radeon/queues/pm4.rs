//! The command processor's packets, as Linux's `nvd.h` lays them out.

use zerocopy::IntoBytes;

use super::{HDP_HANDSHAKE, Progress, malformed};
use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::caches::Gcr;
use crate::radeon::memory::hub::Permission;
use crate::radeon::memory::join;
use crate::radeon::registers::Reg::{CP_HQD_EOP_BASE_ADDR, CP_HQD_EOP_BASE_ADDR_HI, CP_HQD_EOP_CONTROL};
use crate::radeon::traffic::Engine::Compute;

const NOP: u8 = 0x10;
const DISPATCH_DIRECT: u8 = 0x15;
const WRITE_DATA: u8 = 0x37;
const WAIT_REG_MEM: u8 = 0x3C;
const INDIRECT_BUFFER: u8 = 0x3F;
const EVENT_WRITE: u8 = 0x46;
const RELEASE_MEM: u8 = 0x49;
const DMA_DATA: u8 = 0x50;
const ACQUIRE_MEM: u8 = 0x58;
const SET_SH_REG: u8 = 0x76;

/// A no-op with this count has no body.
const NO_BODY: u32 = 0x3FFF;
/// Events, each with the index that it must be sent with.
const CS_PARTIAL_FLUSH: u32 = 0x407;
const END_OF_PIPE: [u32; 2] = [0x514, 0x528];
const IB_CHAIN: u32 = 1 << 20;
const IB_VALID: u32 = 1 << 23;
const DMA_SYNC: u32 = 1 << 31;
/// The fields of `GCR_CNTL` that narrow an operation to a range of addresses.
const GCR_RANGES: u32 = 0b10 | 0b11 << 2 | 0b11 << 11;

/// The bits of RELEASE_MEM that stand for those of `GCR_CNTL`.
const RELEASE_BITS: [(u32, Gcr); 4] =
    [(14, Gcr::GLV_INV), (15, Gcr::GL1_INV), (20, Gcr::GL2_INV), (21, Gcr::GL2_WB)];

pub(super) fn length(header: u32) -> Option<usize> {
    let count = header >> 16 & 0x3FFF;
    (header >> 30 == 3).then_some(if count == NO_BODY && (header >> 8) as u8 == NOP {
        1
    } else {
        count as usize + 2
    })
}

impl Machine {
    pub(super) fn run_pm4(&mut self, packet: &[u32]) -> Result<Progress, Complaint> {
        let refuse = |why| Err(malformed(Compute, packet, why));
        match ((packet[0] >> 8) as u8, &packet[1..]) {
            (NOP, _) => {}
            (SET_SH_REG, [first, values @ ..]) if !values.is_empty() => {
                if !self.queues.get(Compute).pipe.set(*first, values) {
                    return refuse("those are no compute registers");
                }
            }
            (DISPATCH_DIRECT, &[x, y, z, initiator]) => return self.launch([x, y, z], initiator),
            (EVENT_WRITE, &[CS_PARTIAL_FLUSH]) => self.queues.get(Compute).pipe.drain(),
            (ACQUIRE_MEM, &[.., gcr]) if packet.len() == 8 && gcr & GCR_RANGES == 0 => {
                self.memory.caches.maintain(Gcr::from_bits_truncate(gcr));
            }
            (RELEASE_MEM, &[event, select, low, high, data_low, data_high, _]) => {
                let data = match select >> 29 {
                    0 => Vec::new(),
                    1 => data_low.as_bytes().to_vec(),
                    2 => [data_low, data_high].as_bytes().to_vec(),
                    3 => self.timestamp().as_bytes().to_vec(),
                    _ => return refuse("its DATA_SEL is unknown"),
                };
                if !END_OF_PIPE.contains(&(event & 0xF3F)) {
                    return refuse("its event is not one at the end of the pipe");
                } else if !data.is_empty() && !(low as usize).is_multiple_of(data.len()) {
                    return refuse("its address is not aligned to its data");
                }
                self.release(event, join(low, high), &data)?;
            }
            (WAIT_REG_MEM, &[control, low, high, reference, mask, _]) => match control >> 4 & 0xF {
                0b0001 if low % 4 == 0 => {
                    let progress = self.poll(Compute, join(low, high), control, reference, mask)?;
                    if matches!(progress, Progress::Done) {
                        self.queues.get(Compute).pipe.waited_for(join(low, high));
                    }
                    return Ok(progress);
                }
                0b0100 if [low, high] == HDP_HANDSHAKE && reference & mask != 0 => {
                    self.memory.caches.flush_hdp()
                }
                _ => return refuse("it neither polls an aligned word of memory nor flushes HDP"),
            },
            (WRITE_DATA, [control, low, high, data @ ..])
                if matches!(control >> 8 & 0x10F, 2 | 5) && low % 4 == 0 =>
            {
                self.report(Compute, join(*low, *high), data.as_bytes())?;
            }
            (DMA_DATA, &[control, source_low, source_high, low, high, command]) => {
                let (destination, len) = (join(low, high), u64::from(command & 0x3FF_FFFF));
                match (control >> 29 & 3, control >> 20 & 3) {
                    _ if control & DMA_SYNC == 0 => {
                        return refuse("without CP_SYNC later packets overtake it");
                    }
                    (3, 3) => self.copy(Compute, (join(source_low, source_high), destination, len), true)?,
                    (2, 3) if (destination | len) % 4 == 0 => {
                        self.fill(Compute, (destination, len), source_low.to_le_bytes(), true)?;
                    }
                    _ => return refuse("it is neither a copy nor an aligned fill through L2"),
                }
            }
            (INDIRECT_BUFFER, &[low, high, control]) => {
                let nested = !self.queues.get(Compute).indirect.is_empty() && control & IB_CHAIN == 0;
                if nested || low % 4 != 0 || control & IB_VALID == 0 || control >> 24 & 0xF != 0 {
                    return refuse("it must be aligned, valid, for VMID 0, and not inside another");
                }
                self.enter_indirect(Compute, join(low, high), control & 0xF_FFFF)?;
            }
            _ => return refuse("no packet that is modelled has this opcode, length and mode"),
        }
        Ok(Progress::Done)
    }

    fn release(&mut self, event: u32, address: u64, data: &[u8]) -> Result<(), Complaint> {
        // The event waits for the end of the pipe in the queue's EOP buffer.
        let buffer = self.registers.pair("RELEASE_MEM", CP_HQD_EOP_BASE_ADDR, CP_HQD_EOP_BASE_ADDR_HI)? << 8;
        self.spans(Compute, buffer, 8 << (self.registers.get(CP_HQD_EOP_CONTROL) & 0xF), Permission::Write)?;
        let gcr =
            RELEASE_BITS.into_iter().filter(|(bit, _)| event >> bit & 1 != 0).map(|(_, gcr)| gcr).collect();
        self.memory.caches.maintain(gcr);
        if !data.is_empty() {
            self.queues.get(Compute).pipe.released(address, self.counts.transfers);
        }
        self.report(Compute, address, data)
    }
}
