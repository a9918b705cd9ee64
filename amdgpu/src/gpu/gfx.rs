//! The graphics and compute block: the RLC, which manages it, and the command processors.
//!
//! Of those, the MEC runs compute queues. Its registers are banked: `GRBM_GFX_CNTL` selects the engine, queue
//! and VMID to which an access applies.

use std::time::Duration;

use super::hardware::{Hardware, PATIENCE};
use super::nbio;
use crate::firmware::StartAddresses;
use crate::registers::*;
use crate::{Error, Generation, Result};

/// The MEC's number in `GRBM_GFX_CNTL`.
pub const MEC: u32 = 1;
const VMIDS: u32 = 16;
const ADDRESS_MODE_64: u32 = 0;
const ALIGNMENT_MODE_UNALIGNED: u32 = 3;
const DEQUEUE_AND_RESET_WAVES: u32 = 2;
/// No register says when the command processors have reset or started.
const SETTLING_TIME: Duration = Duration::from_millis(50);
/// A queue that takes longer to leave is hung, and goes with the reset that follows.
const DEQUEUE_TIME: Duration = Duration::from_secs(1);

/// Waits until the RLC has given each engine its firmware, on Linux's condition.
pub fn wait_for_firmware(hw: &mut Hardware) -> Result<()> {
    hw.wait_for("the command processors to be idle", CP_STAT.word(0))?;
    hw.wait_for("the RLC to load the firmware", RLC_RLCS_BOOTLOAD_STATUS.bootload_complete(1))
}

/// Whether that has happened. No engine can be running before it.
pub fn has_firmware(hw: &mut Hardware) -> Result<bool> {
    Ok(RLC_RLCS_BOOTLOAD_STATUS.bootload_complete(1).matches(hw.read(RLC_RLCS_BOOTLOAD_STATUS)?))
}

pub fn start(hw: &mut Hardware, starts: StartAddresses) -> Result<()> {
    set_start_addresses(hw, starts)?;
    // Linux sets this bit and does not name it.
    hw.update(TCP_CNTL.masked(1 << 29, 1 << 29))?;
    hw.write(RLC_CNTL.rlc_enable_f32(1))?;
    hw.update(RLC_SRM_CNTL.srm_enable(1).auto_incr_addr(1))?;
    hw.write(RLC_SPM_MC_CNTL.rlc_spm_vmid(0xF))?;
    nbio::route_compute_doorbells(hw)?;
    hw.update(GRBM_CNTL.read_timeout(0xFF))?;
    for vmid in 0..VMIDS {
        hw.write(GRBM_GFX_CNTL.vmid(vmid))?;
        let modes = SH_MEM_CONFIG.address_mode(ADDRESS_MODE_64).alignment_mode(ALIGNMENT_MODE_UNALIGNED);
        hw.write(modes.initial_inst_prefetch(3))?;
        // The top 16 bits of the flat addresses that mean LDS and scratch memory.
        hw.write(SH_MEM_BASES.shared_base(1).private_base(2))?;
    }
    deselect(hw)?;
    hw.write(CP_MEC_DOORBELL_RANGE_LOWER.word(0))?;
    hw.write(CP_MEC_DOORBELL_RANGE_UPPER.word(0xF8))?;
    release_mec(hw)
}

/// Drops all compute work, hung or not, and starts the command processors afresh.
pub fn restart(hw: &mut Hardware, starts: StartAddresses) -> Result<()> {
    drop_work(hw)?;
    // On gfx12 the pipe resets below are enough.
    if hw.generation() == Generation::Gfx11 {
        hw.soft_reset(GRBM_SOFT_RESET.soft_reset_cp(1).soft_reset_cpc(1), SETTLING_TIME)?;
    }
    set_start_addresses(hw, starts)?;
    release_mec(hw)
}

pub fn stop(hw: &mut Hardware) -> Result<()> {
    dequeue(hw, PATIENCE)
}

/// Drops all compute work and halts the MEC, before a reset of the whole GPU.
pub fn halt(hw: &mut Hardware) -> Result<()> {
    drop_work(hw)?;
    hw.update(CP_MEC_RS64_CNTL.mec_halt(1))
}

pub fn enable_clock_gating(hw: &mut Hardware) -> Result<()> {
    hw.update(HDP_MEM_POWER_CTRL.atomic_mem_power_ctrl_en(1).atomic_mem_power_ds_en(1))?;
    if hw.generation() == Generation::Gfx11 {
        hw.write(MM_ATC_L2_MISC_CG.enable(1).mem_ls_enable(1))?;
    }
    hw.write(RLC_SAFE_MODE.message(1).cmd(1))?;
    hw.wait_for("the RLC to enter safe mode", RLC_SAFE_MODE.cmd(0))?;
    let coarse_gating = RLC_CGCG_CGLS_CTRL.cgcg_en(1).cgcg_gfx_idle_threshold(0x36);
    hw.update(coarse_gating.cgls_en(1).cgls_rep_compansat_delay(0xF))?;
    hw.update(CP_RB_WPTR_POLL_CNTL.poll_frequency(0x100).idle_poll_count(0x90))?;
    hw.update(CP_INT_CNTL.cmp_busy_int_enable(1).cntx_busy_int_enable(1).cntx_empty_int_enable(1))?;
    hw.update(SDMA0_RLC_CGCG_CTRL.cgcg_int_enable(1))?;
    hw.update(SDMA1_RLC_CGCG_CTRL.cgcg_int_enable(1))?;
    hw.update(
        RLC_CGTT_MGCG_OVERRIDE
            .rlc_cgtt_sclk_override(0)
            .gfxip_mgcg_override(0)
            .gfxip_cgcg_override(0)
            .gfxip_cgls_override(0)
            .grbm_cgtt_sclk_override(0)
            .gfxip_fgcg_override(0)
            .gfxip_repeater_fgcg_override(0)
            .perfmon_clock_state(1),
    )?;
    hw.write(RLC_SAFE_MODE.message(0).cmd(1))
}

pub fn deselect(hw: &mut Hardware) -> Result<()> {
    hw.write(GRBM_GFX_CNTL.word(0))
}

fn set_start_addresses(hw: &mut Hardware, starts: StartAddresses) -> Result<()> {
    if let Some([pfp, me]) = starts.graphics {
        let counter = (CP_PFP_PRGRM_CNTR_START, CP_PFP_PRGRM_CNTR_START_HI);
        set_start_address(hw, 0, counter, pfp, |on| CP_ME_CNTL.pfp_pipe0_reset(on))?;
        let counter = (CP_ME_PRGRM_CNTR_START, CP_ME_PRGRM_CNTR_START_HI);
        set_start_address(hw, 0, counter, me, |on| CP_ME_CNTL.me_pipe0_reset(on))?;
    }
    let counter = (CP_MEC_RS64_PRGRM_CNTR_START, CP_MEC_RS64_PRGRM_CNTR_START_HI);
    set_start_address(hw, MEC, counter, starts.compute, |on| CP_MEC_RS64_CNTL.mec_pipe0_reset(on))
}

/// A processor takes its start address when its pipe is reset.
fn set_start_address<L, H, C>(
    hw: &mut Hardware,
    engine: u32,
    counter: (Bits<L>, Bits<H>),
    address: u64,
    pipe_reset: fn(u32) -> Bits<C>,
) -> Result<()> {
    hw.write(GRBM_GFX_CNTL.meid(engine))?;
    hw.write_split(counter, address >> 2)?;
    deselect(hw)?;
    hw.update(pipe_reset(1))?;
    hw.update(pipe_reset(0))
}

fn release_mec(hw: &mut Hardware) -> Result<()> {
    hw.update(CP_MEC_RS64_CNTL.mec_pipe0_reset(0).mec_pipe0_active(1).mec_halt(0))?;
    hw.bus.pause(SETTLING_TIME);
    Ok(())
}

fn drop_work(hw: &mut Hardware) -> Result<()> {
    dequeue(hw, DEQUEUE_TIME).or_else(|error| match error {
        Error::TimedOut { .. } => deselect(hw),
        other => Err(other),
    })
}

fn dequeue(hw: &mut Hardware, limit: Duration) -> Result<()> {
    let inactive = |word| CP_HQD_ACTIVE.active(0).matches(word);
    for queue in 0..2 {
        hw.write(GRBM_GFX_CNTL.meid(MEC).queueid(queue))?;
        if !inactive(hw.read(CP_HQD_ACTIVE)?) {
            hw.write(CP_HQD_DEQUEUE_REQUEST.word(DEQUEUE_AND_RESET_WAVES))?;
            hw.write(SPI_COMPUTE_QUEUE_RESET.reset(1))?;
            hw.poll("the compute queue to stop", limit, |hw| hw.read(CP_HQD_ACTIVE), inactive)?;
        }
    }
    deselect(hw)
}
