//! The two memory hubs. Both translate with the same page tables, as VMID 0, and each has its own TLBs.

use super::hardware::{Hardware, halves};
use super::layout::{ADDRESS_SPACE, DEFAULT_PAGE, FAULT_PAGE, ROOT_TABLE};
use super::page_table::{MTYPE_UNCACHED, directory_entry};
use crate::registers::*;
use crate::{Generation, Result};

const INVALIDATION_ENGINES: usize = 18;

pub fn start(hw: &mut Hardware, hub: Hub) -> Result<()> {
    set_apertures(hw, hub)?;
    enable_caches(hw, hub)?;
    enable_translation(hw, hub)?;
    // The identity aperture's bottom, top and offset. A bottom above the top turns it off.
    let identity = [0xF_FFFF_FFFF, 0, 0].map(halves);
    hw.write_run(VM_L2_CONTEXT1_IDENTITY_APERTURE_LOW_ADDR_LO32.of(hub), identity.as_flattened())?;
    let whole_ranges = [halves(0x1F_FFFF_FFFF); INVALIDATION_ENGINES];
    hw.write_run(VM_INVALIDATE_ENG0_ADDR_RANGE_LO32.of(hub), whole_ranges.as_flattened())
}

/// Makes `hub` see the page tables as the host last wrote them.
pub fn invalidate(hw: &mut Hardware, hub: Hub) -> Result<()> {
    hw.flush_hdp()?;
    if hub == Hub::Mm {
        // Reading takes the semaphore, which keeps the hub powered.
        hw.wait_for("the MM hub's semaphore", MMVM_INVALIDATE_ENG17_SEM.semaphore(1))?;
    }
    let request = VM_INVALIDATE_ENG17_REQ.of(hub).per_vmid_invalidate_req(1).invalidate_l1_ptes(1);
    hw.write(
        request.invalidate_l2_ptes(1).invalidate_l2_pde0(1).invalidate_l2_pde1(1).invalidate_l2_pde2(1),
    )?;
    hw.wait_for("a TLB invalidation", VM_INVALIDATE_ENG17_ACK.of(hub).masked(1, 1))?;
    if hub == Hub::Mm {
        hw.write(MMVM_INVALIDATE_ENG17_SEM.semaphore(0))?;
        hw.update(MMVM_L2_BANK_SELECT_RESERVED_CID2.reserved_cache_private_invalidation(1))?;
        // Only a read shows that the write has taken effect.
        hw.read(MMVM_L2_BANK_SELECT_RESERVED_CID2)?;
    }
    Ok(())
}

fn set_apertures(hw: &mut Hardware, hub: Hub) -> Result<()> {
    hw.write(MC_VM_AGP_BASE.of(hub).word(0))?;
    hw.write(MC_VM_AGP_BOT.of(hub).word(0xFF_FFFF))?;
    hw.write(MC_VM_AGP_TOP.of(hub).word(0))?;
    hw.write(MC_VM_SYSTEM_APERTURE_LOW_ADDR.of(hub).word((hw.frame_buffer.start() >> 18) as u32))?;
    hw.write(MC_VM_SYSTEM_APERTURE_HIGH_ADDR.of(hub).word((hw.frame_buffer.end() >> 18) as u32))?;
    hw.write_wide(MC_VM_SYSTEM_APERTURE_DEFAULT_ADDR_LSB.of(hub), DEFAULT_PAGE >> 12)?;
    hw.write_wide(VM_L2_PROTECTION_FAULT_DEFAULT_ADDR_LO32.of(hub), FAULT_PAGE >> 12)?;
    hw.update(VM_L2_PROTECTION_FAULT_CNTL2.of(hub).active_page_migration_pte_read_retry(1))
}

fn enable_caches(hw: &mut Hardware, hub: Hub) -> Result<()> {
    let tlb = MC_VM_MX_L1_TLB_CNTL.of(hub).enable_l1_tlb(1).enable_advanced_driver_model(1);
    hw.update(tlb.system_access_mode(3).system_aperture_unmapped_access(0).mtype(MTYPE_UNCACHED))?;
    hw.update(
        VM_L2_CNTL
            .of(hub)
            .enable_l2_cache(1)
            .enable_l2_fragment_processing(0)
            .l2_pde0_cache_tag_generation_mode(0)
            .enable_default_page_out_to_system_memory(1)
            .pde_fault_classification(0)
            .context1_identity_access_mode(1)
            .identity_mode_fragment_size(0),
    )?;
    hw.update(VM_L2_CNTL2.of(hub).invalidate_all_l1_tlbs(1).invalidate_l2_cache(1))?;
    let geometry = VM_L2_CNTL3.of(hub).bank_select(9).l2_cache_bigk_fragment_size(6);
    hw.write(geometry.l2_cache_bigk_associativity(1).l2_cache_4k_associativity(1))?;
    hw.write(VM_L2_CNTL4.of(hub).l2_cache_4k_partition_count(1))?;
    hw.write(VM_L2_CNTL5.of(hub).walker_priority_client_id(0x1FF))
}

fn enable_translation(hw: &mut Hardware, hub: Hub) -> Result<()> {
    hw.write_wide(VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32.of(hub), ADDRESS_SPACE.start >> 12)?;
    hw.write_wide(VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32.of(hub), (ADDRESS_SPACE.end - 1) >> 12)?;
    hw.write_wide(VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32.of(hub), directory_entry(ROOT_TABLE))?;
    // Two bits for each kind of fault: raise an interrupt, and use the fault page. They start one bit higher on gfx12.
    let faults = if hw.generation() == Generation::Gfx11 { 0x1FF_FE00 } else { 0x1FF_FC00 };
    hw.write(VM_CONTEXT0_CNTL.of(hub).enable_context(1).page_table_depth(3).masked(faults, faults))
}
