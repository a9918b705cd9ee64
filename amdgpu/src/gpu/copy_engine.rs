//! The first SDMA engine, and its queue 0.

use std::time::Duration;

use super::QueueMemory;
use super::hardware::Hardware;
use super::nbio::{self, COPY_DOORBELL};
use crate::registers::*;
use crate::{Generation, Result};

const L2_POLICY_NO_ALLOCATE: u32 = 2;
const L2_POLICY_BYPASS: u32 = 3;
const RESET_TIME: Duration = Duration::from_millis(10);

pub fn start(hw: &mut Hardware) -> Result<()> {
    // In tenths of a second.
    hw.update(SDMA0_WATCHDOG_CNTL.queue_hang_count(100))?;
    hw.update(SDMA0_UTCL1_CNTL.resp_mode(3).redo_delay(9))?;
    let policy = SDMA0_UTCL1_PAGE.rd_l2_policy(L2_POLICY_NO_ALLOCATE).wr_l2_policy(L2_POLICY_BYPASS);
    match hw.generation() {
        Generation::Gfx11 => {
            hw.update(policy.llc_noalloc(1))?;
            hw.update(SDMA0_F32_CNTL.halt(0).th1_reset(0))?;
        }
        Generation::Gfx12 => {
            hw.update(policy)?;
            hw.update(SDMA0_MCU_CNTL.halt(0).reset(0))?;
        }
    }
    hw.update(SDMA0_CNTL.trap_enable(1))?;
    nbio::route_copy_doorbell(hw)
}

pub fn start_queue(hw: &mut Hardware, memory: QueueMemory) -> Result<()> {
    // Lets the write pointer go back.
    hw.write(SDMA0_QUEUE0_MINOR_PTR_UPDATE.word(1))?;
    hw.write_wide(SDMA0_QUEUE0_RB_RPTR, memory.start)?;
    hw.write_wide(SDMA0_QUEUE0_RB_WPTR, memory.start)?;
    hw.write_wide(SDMA0_QUEUE0_RB_BASE, memory.ring >> 8)?;
    hw.write_split((SDMA0_QUEUE0_RB_RPTR_ADDR_LO, SDMA0_QUEUE0_RB_RPTR_ADDR_HI), memory.read_pointer)?;
    hw.write_split(
        (SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_LO, SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_HI),
        memory.write_pointer,
    )?;
    hw.update(SDMA0_QUEUE0_DOORBELL_OFFSET.offset(COPY_DOORBELL / 4))?;
    hw.update(SDMA0_QUEUE0_DOORBELL.enable(1))?;
    hw.write(SDMA0_QUEUE0_MINOR_PTR_UPDATE.word(0))?;
    let ring = SDMA0_QUEUE0_RB_CNTL.rb_enable(1).rb_priv(1).rb_size((memory.ring_size / 4).ilog2());
    hw.write(ring.f32_wptr_poll_enable(1).rptr_writeback_enable(1).rptr_writeback_timer(4))?;
    hw.update(SDMA0_QUEUE0_IB_CNTL.ib_enable(1))
}

pub fn stop(hw: &mut Hardware) -> Result<()> {
    hw.update(SDMA0_QUEUE0_RB_CNTL.rb_enable(0))?;
    hw.update(SDMA0_QUEUE0_IB_CNTL.ib_enable(0))?;
    hw.update(SDMA0_QUEUE0_DOORBELL.enable(0))?;
    hw.update(SDMA0_QUEUE0_DOORBELL_OFFSET.offset(0))?;
    hw.soft_reset(GRBM_SOFT_RESET.soft_reset_sdma0(1), RESET_TIME)
}

pub fn halt(hw: &mut Hardware) -> Result<()> {
    match hw.generation() {
        Generation::Gfx11 => hw.update(SDMA0_F32_CNTL.halt(1)),
        Generation::Gfx12 => hw.update(SDMA0_MCU_CNTL.halt(1)),
    }
}
