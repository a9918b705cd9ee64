//! SDMA's packets, as Linux's `sdma_v6_0_0_pkt_open.h` lays them out.

use zerocopy::IntoBytes;

use super::{HDP_HANDSHAKE, Progress, malformed};
use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::caches::Gcr;
use crate::radeon::memory::{join, overlap};
use crate::radeon::registers::Reg::SDMA0_QUEUE0_IB_CNTL;
use crate::radeon::traffic::Engine::Copy;

/// Opcodes, with the sub-opcode in the high byte.
const NOP: u16 = 0x000;
const COPY_LINEAR: u16 = 0x001;
const WRITE_LINEAR: u16 = 0x002;
const INDIRECT: u16 = 0x004;
const FENCE: u16 = 0x005;
const TRAP: u16 = 0x006;
const POLL_REGMEM: u16 = 0x008;
const CONSTANT_FILL: u16 = 0x00B;
const GET_GLOBAL_TIMESTAMP: u16 = 0x20D;
const GCR_REQUEST: u16 = 0x011;

const COUNT: u32 = 0x3FFF_FFFF;
const POLLS_MEMORY: u32 = 1 << 31;
const FLUSHES_HDP: u32 = 1 << 26;
const RETRY_FOR_EVER: u32 = 0xFFF;

pub(super) fn length(words: &[u32]) -> Option<usize> {
    Some(match words[0] as u16 {
        NOP => 1 + (words[0] >> 16 & 0x3FFF) as usize,
        WRITE_LINEAR => 5 + words.get(3).map_or(0, |count| count & 0xF_FFFF) as usize,
        TRAP => 2,
        GET_GLOBAL_TIMESTAMP => 3,
        FENCE => 4,
        CONSTANT_FILL | GCR_REQUEST => 5,
        INDIRECT | POLL_REGMEM => 6,
        COPY_LINEAR => 7,
        _ => return None,
    })
}

impl Machine {
    pub(super) fn run_sdma(&mut self, packet: &[u32]) -> Result<Progress, Complaint> {
        let refuse = |why| Err(malformed(Copy, packet, why));
        let header = packet[0];
        match (header as u16, &packet[1..]) {
            (NOP | TRAP, _) => {}
            (COPY_LINEAR, &[0x1_0000..=COUNT, ..]) if self.config.discards => {}
            (COPY_LINEAR, &[count, 0, source_low, source_high, low, high]) if count <= COUNT => {
                let (source, destination, len) =
                    (join(source_low, source_high), join(low, high), u64::from(count) + 1);
                let range = |start: u64| start..start.saturating_add(len);
                if source != destination && overlap(&range(source), &range(destination)) {
                    return refuse("its source and destination overlap");
                }
                self.copy(Copy, (source, destination, len), false)?;
            }
            (CONSTANT_FILL, &[low, high, data, count]) if count <= COUNT => {
                let pattern = match header >> 30 {
                    0 => [data as u8; 4],
                    2 if low % 4 == 0 && count % 4 == 3 => data.to_le_bytes(),
                    _ => return refuse("it fills neither bytes nor aligned words"),
                };
                self.fill(Copy, (join(low, high), u64::from(count) + 1), pattern, false)?;
            }
            (WRITE_LINEAR, [low, high, _, data @ ..]) | (FENCE, [low, high, data @ ..]) if low % 4 == 0 => {
                self.report(Copy, join(*low, *high), data.as_bytes())?;
            }
            (GET_GLOBAL_TIMESTAMP, &[low, high]) if low % 8 == 0 => {
                self.report(Copy, join(low, high), self.timestamp().as_bytes())?;
            }
            (POLL_REGMEM, &[low, high, reference, mask, timing])
                if header & POLLS_MEMORY != 0 && low % 4 == 0 =>
            {
                if timing >> 16 & 0xFFF != RETRY_FOR_EVER {
                    return refuse("it gives up after a number of retries");
                }
                return self.poll(Copy, join(low, high), header >> 28, reference, mask);
            }
            (POLL_REGMEM, &[done, request, ..])
                if header & FLUSHES_HDP != 0 && [request, done] == HDP_HANDSHAKE.map(|word| word * 4) =>
            {
                self.memory.caches.flush_hdp();
            }
            (GCR_REQUEST, &[_, control, ..]) => {
                self.memory.caches.maintain(Gcr::from_bits_truncate(control >> 16))
            }
            (INDIRECT, &[low, high, count, ..]) => {
                self.registers.require("an SDMA indirect buffer", [(SDMA0_QUEUE0_IB_CNTL, 1, 1)])?;
                let queue = self.queues.get(Copy);
                if !queue.indirect.is_empty() || !queue.read.is_multiple_of(8) || low % 32 != 0 {
                    return refuse(
                        "it must be in the ring, end on a multiple of 8 words, and name a multiple of 32",
                    );
                }
                self.enter_indirect(Copy, join(low, high), count & 0xF_FFFF)?;
            }
            _ => return refuse("an address is misaligned, or a field has a value that is not modelled"),
        }
        Ok(Progress::Done)
    }
}
