//! The PCIe interface, which routes each doorbell to its engine.

use super::hardware::Hardware;
use crate::Result;
use crate::registers::*;

/// Byte offsets in the doorbell BAR. Registers count these in words.
pub const COMPUTE_DOORBELL: u32 = 0x18;
pub const COPY_DOORBELL: u32 = 0x800;

pub fn start(hw: &mut Hardware) -> Result<()> {
    hw.update(RCC_DEV0_EPF2_STRAP2.strap_no_soft_reset_dev0_f2(0))?;
    hw.write(RCC_DEV0_EPF0_RCC_DOORBELL_APER_EN.word(1))
}

/// The addresses, in words, of the registers by which an engine asks for an HDP flush and sees it done.
pub fn hdp_handshake(hw: &Hardware) -> Result<[u32; 2]> {
    let (request, done) = (BIF_BX_PF0_GPU_HDP_FLUSH_REQ.register, BIF_BX_PF0_GPU_HDP_FLUSH_DONE.register);
    Ok([hw.locate(&request, 0)? / 4, hw.locate(&done, 0)? / 4])
}

pub fn route_compute_doorbells(hw: &mut Hardware) -> Result<()> {
    hw.write(port(0).awid(0x3))?;
    hw.write(port(3).awid(0x6))
}

pub fn route_copy_doorbell(hw: &mut Hardware) -> Result<()> {
    hw.write(port(2).awid(0xE).range_offset(COPY_DOORBELL / 4).range_size(4))
}

fn port(number: u32) -> Bits<S2A_DOORBELL_ENTRY_0_CTRL> {
    S2A_DOORBELL_ENTRY_0_CTRL.plus(number).enable(1).awaddr_31_28_value(0x3)
}
