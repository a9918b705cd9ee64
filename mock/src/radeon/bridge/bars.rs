//! The host's reads and writes, from the PCIe tree into the GPU's three BARs.

use super::pcie::Bar;
use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::word_at;
use crate::radeon::rules::{HALF_DOORBELL, PCIE_ROUTING};

impl Machine {
    pub(super) fn write_pcie(&mut self, address: u64, bytes: &[u8]) -> Result<(), Complaint> {
        let (bar, offset) = self.reach(address, bytes.len())?;
        let mut words = (0..bytes.len()).step_by(4).map(|at| (offset + at as u64, word_at(bytes, at)));
        if bar == Bar::Doorbells {
            return words.try_for_each(|(offset, word)| self.write_doorbell_half(offset, word));
        }
        self.check_no_half_doorbell();
        if bar == Bar::Vram {
            self.host_writes(offset, bytes);
            return Ok(());
        }
        words.try_for_each(|(offset, word)| self.write_register((offset / 4) as u32, word))
    }

    pub(super) fn read_pcie(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Complaint> {
        bytes.fill(0xFF);
        let (bar, offset) = self.reach(address, bytes.len())?;
        self.check_no_half_doorbell();
        match bar {
            Bar::Vram => {
                self.poll_psp_ring()?;
                self.host_reads(offset, bytes);
            }
            Bar::Registers => {
                for (address, word) in ((offset / 4) as u32..).zip(bytes.as_chunks_mut().0) {
                    *word = self.read_register(address)?.to_le_bytes();
                }
            }
            Bar::Doorbells => return Err(PCIE_ROUTING.broken(format!("doorbell {offset:#x} is read"))),
        }
        Ok(())
    }

    fn reach(&mut self, address: u64, len: usize) -> Result<(Bar, u64), Complaint> {
        let place = self.pcie.route(address, len)?;
        self.note(self.pcie.check_link_stays_awake());
        Ok(place)
    }

    /// The 8051 sends a 64-bit store as two transactions, and the GPU acts on the second.
    fn write_doorbell_half(&mut self, offset: u64, word: u32) -> Result<(), Complaint> {
        if offset.is_multiple_of(8) {
            self.check_no_half_doorbell();
            self.bridge.half_doorbell = Some((offset, word));
            return Ok(());
        }
        match self.bridge.half_doorbell.take() {
            Some((first, low)) if first + 4 == offset => {
                self.ring(first, u64::from(word) << 32 | u64::from(low))
            }
            _ => {
                Err(HALF_DOORBELL
                    .broken(format!("only the high half of doorbell {:#x} is written", offset - 4)))
            }
        }
    }

    pub fn check_no_half_doorbell(&mut self) {
        if let Some((offset, _)) = self.bridge.half_doorbell.take() {
            let detail = format!("only the low half of doorbell {offset:#x} is written");
            self.complaints.record(HALF_DOORBELL.broken(detail));
        }
    }
}
