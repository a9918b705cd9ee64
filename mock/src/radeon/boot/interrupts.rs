//! How the GPU reports a fault: the hub's status registers, and entries in the interrupt ring.

use zerocopy::IntoBytes;

use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::registers::Reg::*;

const CLIENT_GFX: u32 = 0x0A;
const SOURCE_PAGE_FAULT: u32 = 0;
const SOURCE_SHADER: u32 = 239;
const ENTRY_SIZE: u32 = 32;

/// In the fault status: the walker found no valid entry, and whether the access was a write.
const MAPPING_ERROR: u32 = 1 << 8 | 1 << 4;
const ON_WRITE: u32 = 1 << 18;
const MORE_FAULTS: u32 = 1 << 0;
/// In the context of a shader interrupt.
const ILLEGAL_INSTRUCTION: u32 = 1 << 21;
const IS_ERROR: u32 = 2 << 6;

impl Machine {
    /// The offset in VRAM and the size of the interrupt ring.
    pub(super) fn interrupt_ring(&self) -> Result<(u64, u32), Complaint> {
        let user = "the interrupt ring";
        self.registers.require(user, [(IH_RB_CNTL, 1, 1), (IH_RB_WPTR, 0, 0), (IH_RB_RPTR, 0, 0)])?;
        let size = 4 << (self.registers.get(IH_RB_CNTL) >> 1 & 0x1F).clamp(3, 16);
        let address = self.registers.pair(user, IH_RB_BASE, IH_RB_BASE_HI)? << 8;
        Ok((self.in_frame_buffer(user, address, size.into())?, size))
    }

    pub fn raise_page_fault(&mut self, address: u64, write: bool) {
        let (page, status) = (address >> 12, self.registers.get(GCVM_L2_PROTECTION_FAULT_STATUS));
        if status == 0 {
            self.registers.set(GCVM_L2_PROTECTION_FAULT_ADDR_LO32, page as u32);
            self.registers.set(GCVM_L2_PROTECTION_FAULT_ADDR_HI32, (page >> 32) as u32 & 0xF);
        }
        let first = MAPPING_ERROR | if write { ON_WRITE } else { 0 };
        self.registers
            .set(GCVM_L2_PROTECTION_FAULT_STATUS, if status == 0 { first } else { status | MORE_FAULTS });
        self.interrupt(SOURCE_PAGE_FAULT, [page as u32, (page >> 32) as u32 & 0xF]);
    }

    pub fn raise_illegal_instruction(&mut self) {
        self.interrupt(SOURCE_SHADER, [ILLEGAL_INSTRUCTION, IS_ERROR]);
    }

    fn interrupt(&mut self, source: u32, context: [u32; 2]) {
        let Ok((ring, size)) = self.interrupt_ring() else { return };
        let (at, time) = ((self.registers.get(IH_RB_WPTR) & !3) % size, self.timestamp());
        let entry = [
            source << 8 | CLIENT_GFX,
            time as u32,
            (time >> 32) as u32 & 0xFFFF,
            0,
            context[0],
            context[1],
            0,
            0,
        ];
        self.memory.write(ring + u64::from(at), entry.as_bytes());
        self.registers.set(IH_RB_WPTR, (at + ENTRY_SIZE) % size);
    }
}
