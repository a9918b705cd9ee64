//! The interrupt handler. No interrupt reaches the host, so its ring in VRAM serves as a log of faults.

use super::hardware::Hardware;
use super::layout::{INTERRUPT_RING_SIZE, INTERRUPT_RINGS, INTERRUPT_WRITE_POINTER};
use crate::registers::*;
use crate::{Fault, Result};

type Entry = [u32; 8];
const ENTRY_SIZE: u32 = size_of::<Entry>() as u32;
/// A storm of faults is not read to its end.
const ENTRIES_PER_READ: u32 = 64;
/// How far the second ring's registers lie from the first's.
const SECOND_RING: u32 = 12;

/// The clients that share the sources below: the shaders with SDMA, and the command processor.
const GRAPHICS_CLIENTS: [u8; 2] = [0x0A, 0x14];

/// From Linux's `irqsrcs_gfx_11_0_0.h`; gfx12 keeps the numbers.
mod source {
    pub const UTCL2_FAULT: u8 = 0;
    pub const SDMA_TRAP: u8 = 49;
    pub const SDMA_CTXEMPTY: u8 = 51;
    pub const SDMA_QUEUE_HANG: u8 = 55;
    pub const CP_PM4_PKT_RSVD_BIT_ERROR: u8 = 180;
    pub const CP_EOP_INTERRUPT: u8 = 181;
    pub const CP_BAD_OPCODE_ERROR: u8 = 183;
    pub const CP_PRIV_INSTR_FAULT: u8 = 185;
    pub const CP_CTX_EMPTY_INTERRUPT: u8 = 187;
    pub const CP_CTX_BUSY_INTERRUPT: u8 = 188;
    pub const SQ_INTERRUPT_ID: u8 = 239;
}

pub fn start(hw: &mut Hardware) -> Result<()> {
    let size = (INTERRUPT_RING_SIZE / 4).ilog2();
    let control = IH_RB_CNTL.rb_size(size).mc_space(4).mc_snoop(1).wptr_overflow_clear(1);
    hw.write_wide(IH_RB_BASE, hw.controller_address(INTERRUPT_RINGS[0]) >> 8)?;
    hw.write(control.wptr_overflow_enable(1).rptr_rearm(1))?;
    hw.write_split((IH_RB_WPTR_ADDR_LO, IH_RB_WPTR_ADDR_HI), hw.controller_address(INTERRUPT_WRITE_POINTER))?;
    clear_pointers(hw, 0)?;

    // Nobody reads the second ring, so it drops entries when full.
    hw.write_wide(IH_RB_BASE.plus(SECOND_RING), hw.controller_address(INTERRUPT_RINGS[1]) >> 8)?;
    hw.write(control.plus(SECOND_RING).rb_full_drain_enable(1))?;
    clear_pointers(hw, SECOND_RING)?;

    hw.update(IH_STORM_CLIENT_LIST_CNTL.client18_is_storm_client(1))?;
    hw.update(IH_INT_FLOOD_CNTL.flood_cntl_enable(1))?;
    hw.update(IH_MSI_STORM_CTRL.delay(3))?;
    hw.update(IH_RB_CNTL.rb_enable(1).enable_intr(1))?;
    hw.update(IH_RB_CNTL.plus(SECOND_RING).rb_enable(1))
}

fn clear_pointers(hw: &mut Hardware, ring: u32) -> Result<()> {
    hw.write(IH_RB_WPTR.plus(ring).word(0))?;
    hw.write(IH_RB_RPTR.plus(ring).word(0))?;
    hw.write(IH_DOORBELL_RPTR.plus(ring).word(0))
}

/// The host's end of the first ring.
#[derive(Default)]
pub struct Reader {
    drained_to: u32,
}

impl Reader {
    /// Whether entries have come since the last drain. After a warm boot, the earlier run's count too.
    pub fn has_entries(&self, hw: &mut Hardware) -> Result<bool> {
        Ok(position(hw.read(IH_RB_WPTR)?) != self.drained_to)
    }

    /// Empties the ring, and returns the first fault in it.
    pub fn drain(&mut self, hw: &mut Hardware) -> Result<Option<Fault>> {
        let (written, read) = (hw.read(IH_RB_WPTR)?, hw.read(IH_RB_RPTR)?);
        let overflowed = |pointer| IH_RB_WPTR.rb_overflow(1).matches(pointer);
        // After an overflow, the oldest entry that is whole follows the newest.
        let oldest = if overflowed(written) { written.wrapping_add(ENTRY_SIZE) } else { read };
        let mut fault = first_fault(hw, oldest, written)?;

        // One fault brings many entries, and more may have come meanwhile.
        let latest = hw.read(IH_RB_WPTR)?;
        if fault.is_none() {
            fault = first_fault(hw, written, latest)?;
        }
        self.drained_to = position(latest);
        hw.write(IH_RB_RPTR.word(self.drained_to))?;
        if overflowed(latest) {
            hw.update(IH_RB_WPTR.rb_overflow(0))?;
            hw.update(IH_RB_CNTL.wptr_overflow_clear(1))?;
            hw.update(IH_RB_CNTL.wptr_overflow_clear(0))?;
            fault.get_or_insert(Fault::Overflow);
        }
        Ok(take_hardware_error(hw)?.or(fault))
    }
}

/// The byte offset of the entry that a pointer register names.
fn position(pointer: u32) -> u32 {
    (pointer % INTERRUPT_RING_SIZE) & !(ENTRY_SIZE - 1)
}

fn first_fault(hw: &mut Hardware, from: u32, to: u32) -> Result<Option<Fault>> {
    let (mut at, end) = (position(from), position(to));
    while at != end {
        let ahead = if at < end { end - at } else { INTERRUPT_RING_SIZE - at };
        let count = ENTRIES_PER_READ.min(ahead / ENTRY_SIZE);
        let mut entries = vec![Entry::default(); count as usize];
        hw.read_vram(INTERRUPT_RINGS[0] + u64::from(at), entries.as_flattened_mut())?;
        for entry in entries {
            if let Some(fault) = decode(hw, entry)? {
                return Ok(Some(fault));
            }
        }
        at = position(at + count * ENTRY_SIZE);
    }
    Ok(None)
}

fn decode(hw: &mut Hardware, [header, _, _, _, data @ ..]: Entry) -> Result<Option<Fault>> {
    use source::*;
    let [client, source_id, ..] = header.to_le_bytes();
    let unexpected = Fault::Unexpected { client, source_id, data };
    Ok(match source_id {
        _ if !GRAPHICS_CLIENTS.contains(&client) => Some(unexpected),
        SDMA_TRAP | SDMA_CTXEMPTY | CP_EOP_INTERRUPT | CP_CTX_EMPTY_INTERRUPT | CP_CTX_BUSY_INTERRUPT => None,
        UTCL2_FAULT => Some(take_page_fault(hw)?),
        SDMA_QUEUE_HANG => Some(Fault::CopyEngineHung),
        CP_PM4_PKT_RSVD_BIT_ERROR | CP_BAD_OPCODE_ERROR..=CP_PRIV_INSTR_FAULT => Some(Fault::BadPacket),
        SQ_INTERRUPT_ID => shader_fault(data),
        _ => Some(unexpected),
    })
}

/// The fields are those of Linux's `kfd_int_process_v11.c`.
fn shader_fault(data: [u32; 4]) -> Option<Fault> {
    const ENCODES_AN_ERROR: u32 = 2;
    (data[1] >> 6 & 3 == ENCODES_AN_ERROR).then_some(match data[0] >> 21 & 0xF {
        1 => Fault::IllegalInstruction,
        2 => Fault::MemoryViolation,
        _ => Fault::Hardware,
    })
}

fn take_page_fault(hw: &mut Hardware) -> Result<Fault> {
    let status = hw.read(GCVM_L2_PROTECTION_FAULT_STATUS)?;
    let high = hw.read(GCVM_L2_PROTECTION_FAULT_ADDR_HI32)?;
    let page = u64::from(high) << 32 | u64::from(hw.read(GCVM_L2_PROTECTION_FAULT_ADDR_LO32)?);
    hw.update(GCVM_L2_PROTECTION_FAULT_CNTL.clear_protection_fault_status_addr(1))?;
    Ok(Fault::Page {
        address: page << 12,
        write: GCVM_L2_PROTECTION_FAULT_STATUS.rw(1).matches(status),
        status,
    })
}

/// Errors that the GPU finds in itself bypass the ring.
fn take_hardware_error(hw: &mut Hardware) -> Result<Option<Fault>> {
    let register = BIF_BX0_BIF_DOORBELL_INT_CNTL;
    let status = hw.read(register)?;
    let controller = register.ras_cntlr_interrupt_status(1).matches(status);
    let hub = register.ras_athub_err_event_interrupt_status(1).matches(status);
    if !controller && !hub {
        return Ok(None);
    }
    hw.write(
        register.ras_cntlr_interrupt_clear(controller.into()).ras_athub_err_event_interrupt_clear(hub.into()),
    )?;
    Ok(Some(Fault::Hardware))
}
