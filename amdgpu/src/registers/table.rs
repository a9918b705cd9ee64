//! The declarations. Figures are from AMD's register headers; two places are gfx11's and gfx12's.

use super::{Bits, Block, Register, registers};

registers! {
    Nbio {
        BIF_BX_PF0_RSMU_INDEX 1:0x0;
        BIF_BX_PF0_RSMU_DATA 1:0x1;
        BIF_BX0_BIF_DOORBELL_INT_CNTL 2:0xFE {
            ras_cntlr_interrupt_status: 1, ras_athub_err_event_interrupt_status: 2,
            ras_cntlr_interrupt_clear: 17, ras_athub_err_event_interrupt_clear: 18,
        };
        BIF_BX0_REMAP_HDP_MEM_FLUSH_CNTL 2:0x12D;
        BIF_BX_PF0_GPU_HDP_FLUSH_REQ 2:0x106;
        BIF_BX_PF0_GPU_HDP_FLUSH_DONE 2:0x107;
        RCC_DEV0_EPF0_RCC_DOORBELL_APER_EN 2:0xC0;
        RCC_DEV0_EPF2_STRAP2 5:0xD102 { strap_no_soft_reset_dev0_f2: 7 };
        S2A_DOORBELL_ENTRY_0_CTRL 3:0x4F_7640 | 2:0x1CB {
            enable: 0, awid: 1..=5, range_offset: 7..=16, range_size: 17..=24, awaddr_31_28_value: 28..=31,
        };
    }

    Hdp {
        HDP_MEM_POWER_CTRL 0:0xD4 { atomic_mem_power_ctrl_en: 0, atomic_mem_power_ds_en: 2 };
    }

    // Both hubs have these. The GC hub's two places come first, then the MM hub's.
    Gc {
        MC_VM_AGP_BASE 0:0x167C | 0:0x1618 | 0:0x8F0 | 0:0x558;
        MC_VM_AGP_BOT 0:0x167B | 0:0x1617 | 0:0x8EF | 0:0x557;
        MC_VM_AGP_TOP 0:0x167A | 0:0x1616 | 0:0x8EE | 0:0x556;
        MC_VM_SYSTEM_APERTURE_LOW_ADDR 0:0x167D | 0:0x1619 | 0:0x8F1 | 0:0x559;
        MC_VM_SYSTEM_APERTURE_HIGH_ADDR 0:0x167E | 0:0x161A | 0:0x8F2 | 0:0x55A;
        MC_VM_SYSTEM_APERTURE_DEFAULT_ADDR_LSB 0:0x15A8 | 0:0x15A8 | 0:0x8D8 | 0:0x4C8;
        MC_VM_MX_L1_TLB_CNTL 0:0x167F | 0:0x161B | 0:0x8F3 | 0:0x55B {
            enable_l1_tlb: 0, system_access_mode: 3..=4, system_aperture_unmapped_access: 5,
            enable_advanced_driver_model: 6, mtype: 11..=13,
        };
        VM_L2_CNTL 0:0x15BC | 0:0x15C4 | 0:0x700 | 0:0x4E4 {
            enable_l2_cache: 0, enable_l2_fragment_processing: 1, l2_pde0_cache_tag_generation_mode: 8,
            enable_default_page_out_to_system_memory: 11, pde_fault_classification: 18,
            context1_identity_access_mode: 19..=20, identity_mode_fragment_size: 21..=25,
        };
        VM_L2_CNTL2 0:0x15BD | 0:0x15C5 | 0:0x701 | 0:0x4E5 { invalidate_all_l1_tlbs: 0, invalidate_l2_cache: 1 };
        VM_L2_CNTL3 0:0x15BE | 0:0x15C6 | 0:0x702 | 0:0x4E6 {
            bank_select: 0..=5, l2_cache_bigk_fragment_size: 15..=19, l2_cache_bigk_associativity: 20,
            l2_cache_4k_associativity: 31,
        };
        VM_L2_CNTL4 0:0x15D4 | 0:0x15DD | 0:0x718 | 0:0x4FD { l2_cache_4k_partition_count: 0..=5 };
        VM_L2_CNTL5 0:0x15DA | 0:0x15E3 | 0:0x71E | 0:0x503 { walker_priority_client_id: 5..=13 };
        VM_L2_PROTECTION_FAULT_CNTL2 0:0x15C5 | 0:0x15CD | 0:0x709 | 0:0x4ED {
            active_page_migration_pte_read_retry: 18,
        };
        VM_L2_PROTECTION_FAULT_DEFAULT_ADDR_LO32 0:0x15CB | 0:0x15D4 | 0:0x70F | 0:0x4F4;
        VM_L2_CONTEXT1_IDENTITY_APERTURE_LOW_ADDR_LO32 0:0x15CE | 0:0x15D7 | 0:0x712 | 0:0x4F7;
        VM_CONTEXT0_CNTL 0:0x1688 | 0:0x1624 | 0:0x740 | 0:0x564 { enable_context: 0, page_table_depth: 1..=2 };
        VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 0:0x16F3 | 0:0x168F | 0:0x7AB | 0:0x5CF;
        VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO32 0:0x1713 | 0:0x16AF | 0:0x7CB | 0:0x5EF;
        VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO32 0:0x1733 | 0:0x16CF | 0:0x7EB | 0:0x60F;
        VM_INVALIDATE_ENG0_ADDR_RANGE_LO32 0:0x16CF | 0:0x166B | 0:0x787 | 0:0x5AB;
        VM_INVALIDATE_ENG17_REQ 0:0x16BC | 0:0x1658 | 0:0x774 | 0:0x598 {
            per_vmid_invalidate_req: 0..=15, invalidate_l2_ptes: 19, invalidate_l2_pde0: 20,
            invalidate_l2_pde1: 21, invalidate_l2_pde2: 22, invalidate_l1_ptes: 23,
        };
        VM_INVALIDATE_ENG17_ACK 0:0x16CE | 0:0x166A | 0:0x786 | 0:0x5AA;
    }

    Mmhub {
        MMMC_VM_FB_LOCATION_BASE 0:0x8EC | 0:0x554;
        MMMC_VM_FB_LOCATION_TOP 0:0x8ED | 0:0x555;
        MMVM_INVALIDATE_ENG17_SEM 0:0x762 | 0:0x586 { semaphore: 0 };
        MMVM_L2_BANK_SELECT_RESERVED_CID2 0:0x71B | 0:0x500 { reserved_cache_private_invalidation: 25 };
        MM_ATC_L2_MISC_CG 0:0x6CD { enable: 18, mem_ls_enable: 19 };
    }

    Osssys {
        IH_RB_CNTL 0:0x80 {
            rb_enable: 0, rb_size: 1..=5, rb_full_drain_enable: 9, wptr_overflow_enable: 16, enable_intr: 17,
            mc_snoop: 20, rptr_rearm: 21, mc_space: 28..=30, wptr_overflow_clear: 31,
        };
        IH_RB_BASE 0:0x81 | 0:0x83;
        IH_RB_RPTR 0:0x83 | 0:0x81;
        IH_RB_WPTR 0:0x84 | 0:0x82 { rb_overflow: 0 };
        IH_RB_WPTR_ADDR_HI 0:0x85;
        IH_RB_WPTR_ADDR_LO 0:0x86;
        IH_DOORBELL_RPTR 0:0x87;
        IH_STORM_CLIENT_LIST_CNTL 0:0xDA | 0:0xAA { client18_is_storm_client: 18 };
        IH_INT_FLOOD_CNTL 0:0xD5 { flood_cntl_enable: 3 };
        IH_MSI_STORM_CTRL 0:0xF1 { delay: 0..=11 };
    }

    // The names begin with MP0_SMN_ on gfx11, and with MPASP_SMN_ on gfx12.
    Mp0 {
        C2PMSG_35 0:0x63;
        C2PMSG_36 0:0x64;
        C2PMSG_64 0:0x80;
        C2PMSG_67 0:0x83;
        C2PMSG_69 0:0x85;
        C2PMSG_71 0:0x87;
        C2PMSG_81 0:0x91;
    }

    Mp1 {
        MP1_SMN_C2PMSG_53 0:0x275;
        MP1_SMN_C2PMSG_54 0:0x276;
        MP1_SMN_C2PMSG_66 0:0x282;
        MP1_SMN_C2PMSG_75 0:0x28B;
        MP1_SMN_C2PMSG_82 0:0x292;
        MP1_SMN_C2PMSG_90 0:0x29A;
    }

    Gc {
        GCVM_L2_PROTECTION_FAULT_CNTL 0:0x15C4 | 0:0x15CC { clear_protection_fault_status_addr: 0 };
        GCVM_L2_PROTECTION_FAULT_STATUS 0:0x15C8 | 0:0x15D0 { rw: 18 };
        GCVM_L2_PROTECTION_FAULT_ADDR_LO32 0:0x15C9 | 0:0x15D2;
        GCVM_L2_PROTECTION_FAULT_ADDR_HI32 0:0x15CA | 0:0x15D3;

        GRBM_CNTL 0:0xDA0 { read_timeout: 0..=11 };
        GRBM_SOFT_RESET 0:0xDA8 { soft_reset_cp: 0, soft_reset_cpc: 18, soft_reset_sdma0: 23 };
        GRBM_GFX_CNTL 1:0x900 { meid: 2..=3, vmid: 4..=7, queueid: 8..=10 };
        SCRATCH_REG6 1:0x2046;
        SCRATCH_REG7 1:0x2047;
        SH_MEM_BASES 1:0x9E3 { private_base: 0..=15, shared_base: 16..=31 };
        SH_MEM_CONFIG 1:0x9E4 { address_mode: 0, alignment_mode: 2..=3, initial_inst_prefetch: 14..=15 };
        SPI_COMPUTE_QUEUE_RESET 0:0x1F73 { reset: 0 };
        TCP_CNTL 1:0x19A2;

        RLC_CNTL 1:0x4C00 { rlc_enable_f32: 0 };
        RLC_CGCG_CGLS_CTRL 1:0x4C49 {
            cgcg_en: 0, cgls_en: 1, cgls_rep_compansat_delay: 2..=7, cgcg_gfx_idle_threshold: 8..=26,
        };
        RLC_CGTT_MGCG_OVERRIDE 1:0x4C48 {
            rlc_cgtt_sclk_override: 1, gfxip_mgcg_override: 2, gfxip_cgcg_override: 3, gfxip_cgls_override: 4,
            grbm_cgtt_sclk_override: 5, gfxip_fgcg_override: 8, gfxip_repeater_fgcg_override: 9,
            perfmon_clock_state: 10,
        };
        RLC_RLCS_BOOTLOAD_STATUS 1:0x4E82 | 1:0x4E7C { bootload_complete: 31 };
        RLC_SAFE_MODE 1:0x980 { cmd: 0, message: 1..=4 };
        RLC_SPM_MC_CNTL 1:0x982 { rlc_spm_vmid: 0..=3 };
        RLC_SRM_CNTL 1:0x4C80 { srm_enable: 0, auto_incr_addr: 1 };

        CP_STAT 0:0xF40;
        CP_INT_CNTL 0:0x1DE9 { cmp_busy_int_enable: 18, cntx_busy_int_enable: 19, cntx_empty_int_enable: 20 };
        CP_RB_WPTR_POLL_CNTL 0:0xF62 { poll_frequency: 0..=15, idle_poll_count: 16..=31 };
        CP_ME_CNTL 1:0x803 { pfp_pipe0_reset: 18, me_pipe0_reset: 20 };
        CP_PFP_PRGRM_CNTR_START 0:0x1E44;
        CP_PFP_PRGRM_CNTR_START_HI 0:0x1E59;
        CP_ME_PRGRM_CNTR_START 0:0x1E45;
        CP_ME_PRGRM_CNTR_START_HI 0:0x1E79;
        CP_MEC_RS64_CNTL 1:0x2904 { mec_pipe0_reset: 16, mec_pipe0_active: 26, mec_halt: 30 };
        CP_MEC_RS64_PRGRM_CNTR_START 1:0x2900;
        CP_MEC_RS64_PRGRM_CNTR_START_HI 1:0x2938;
        CP_MEC_DOORBELL_RANGE_LOWER 0:0x1DFC;
        CP_MEC_DOORBELL_RANGE_UPPER 0:0x1DFD;

        CP_MQD_BASE_ADDR 0:0x1FA9;
        CP_HQD_ACTIVE 0:0x1FAB { active: 0 };
        CP_HQD_PERSISTENT_STATE 0:0x1FAD { preload_req: 0, preload_size: 8..=17 };
        CP_HQD_PIPE_PRIORITY 0:0x1FAE;
        CP_HQD_QUEUE_PRIORITY 0:0x1FAF;
        CP_HQD_QUANTUM 0:0x1FB0;
        CP_HQD_PQ_BASE 0:0x1FB1;
        CP_HQD_PQ_RPTR_REPORT_ADDR 0:0x1FB4;
        CP_HQD_PQ_WPTR_POLL_ADDR 0:0x1FB6;
        CP_HQD_PQ_DOORBELL_CONTROL 0:0x1FB8 { doorbell_offset: 2..=27, doorbell_en: 30 };
        CP_HQD_PQ_CONTROL 0:0x1FBA { queue_size: 0..=5, rptr_block_size: 8..=13 };
        CP_HQD_IB_CONTROL 0:0x1FBE { min_ib_avail_size: 20..=21 };
        CP_HQD_DEQUEUE_REQUEST 0:0x1FC1;
        CP_HQD_HQ_STATUS0 0:0x1FC9;
        CP_MQD_CONTROL 0:0x1FCB { priv_state: 8 };
        CP_HQD_EOP_BASE_ADDR 0:0x1FCE;
        CP_HQD_EOP_CONTROL 0:0x1FD0 { eop_size: 0..=5 };
        CP_HQD_PQ_WPTR_LO 0:0x1FDF;
        CP_HQD_PQ_WPTR_HI 0:0x1FE0;

        SDMA0_CNTL 0:0x1C | 0:0xD { trap_enable: 0 };
        SDMA0_F32_CNTL 1:0x589A { halt: 0, th1_reset: 13 };
        SDMA0_MCU_CNTL 1:0x588E { halt: 0, reset: 1 };
        SDMA0_RLC_CGCG_CTRL 0:0x5C | 0:0x55 { cgcg_int_enable: 1 };
        SDMA1_RLC_CGCG_CTRL 0:0x65C | 0:0x655 { cgcg_int_enable: 1 };
        SDMA0_UTCL1_CNTL 0:0x3C | 0:0x35 { redo_delay: 0..=4, resp_mode: 9..=10 };
        SDMA0_UTCL1_PAGE 0:0x3F | 0:0x38 { rd_l2_policy: 12..=13, wr_l2_policy: 14..=15, llc_noalloc: 24 };
        SDMA0_WATCHDOG_CNTL 0:0x2E | 0:0x2B { queue_hang_count: 0..=7 };
        SDMA0_QUEUE0_RB_CNTL 0:0x80 {
            rb_enable: 0, rb_size: 1..=5, f32_wptr_poll_enable: 11, rptr_writeback_enable: 12,
            rptr_writeback_timer: 16..=20, rb_priv: 23,
        };
        SDMA0_QUEUE0_RB_BASE 0:0x81;
        SDMA0_QUEUE0_RB_RPTR 0:0x83;
        SDMA0_QUEUE0_RB_WPTR 0:0x85;
        SDMA0_QUEUE0_RB_RPTR_ADDR_LO 0:0x89 | 0:0x87;
        SDMA0_QUEUE0_RB_RPTR_ADDR_HI 0:0x88;
        SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_LO 0:0xB3 | 0:0x98;
        SDMA0_QUEUE0_RB_WPTR_POLL_ADDR_HI 0:0xB2 | 0:0x99;
        SDMA0_QUEUE0_IB_CNTL 0:0x8A | 0:0x89 { ib_enable: 0 };
        SDMA0_QUEUE0_DOORBELL 0:0x92 | 0:0x8F { enable: 28 };
        SDMA0_QUEUE0_DOORBELL_OFFSET 0:0xAB | 0:0x91 { offset: 2..=27 };
        SDMA0_QUEUE0_MINOR_PTR_UPDATE 0:0xB5 | 0:0x9B;
    }
}
