//! Each step of a GPU's life matters to the mock: with one taken out of the driver's traffic, it objects.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::{Caching, Chip, Result};
use hcq_mock::Rule;
use hcq_mock::radeon::rules::*;
use hcq_mock::radeon::{Radeon, Step};
use hcq_test_support::Outcome;

use crate::memory::FREE;
use crate::rig::{Access, SPARE, addresses, boot, boot_tapped, exercise, mock, tests};

tests! {
    each_chip: [without_a_register, without_a_pause, without_one_flush, without_one_invalidation],
    once: [],
}

/// Where the mock's video BIOS has put the register that flushes HDP, in words.
const HDP_FLUSH: u32 = 0x7_F000 / 4;

/// A cold boot, a mapping that changes, a shutdown, a warm boot and an unclean one.
fn life(radeon: &Radeon) -> Result<()> {
    let mut gpu = boot(radeon)?;
    let [_, mut copy] = exercise(&mut gpu)?;
    for offset in [SPARE, SPARE + 4096] {
        gpu.map(FREE, offset..offset + 4096, Caching::Uncached)?;
        copy.reach(&mut gpu, FREE, offset)?;
        gpu.unmap(FREE)?;
    }
    gpu.shutdown()?;
    drop(gpu);
    (0..2).try_for_each(|_| exercise(&mut boot(radeon)?).map(drop))
}

/// The rule that a life breaks without the `unwanted` steps. The driver must have heard of it.
fn breach(chip: Chip, unwanted: impl FnMut(&Step) -> bool + Send + 'static) -> Option<Rule> {
    let radeon = mock(format!("{chip},prompt"));
    radeon.drop_steps(unwanted);
    let (outcome, rule) = (life(&radeon), radeon.complaints().first().map(|complaint| complaint.rule));
    match (outcome, rule) {
        (Ok(()), None) => {}
        (Err(error), Some(rule)) if error.to_string().contains(rule.name()) => {}
        other => panic!("{other:?}"),
    }
    rule
}

fn is_write(step: &Step, register: u32) -> bool {
    matches!(*step, Step::Write { address, .. } if address == register)
}

fn without_a_register(chip: Chip) -> Outcome {
    let unset = "RCC_DEV0_EPF0_RCC_DOORBELL_APER_EN MMMC_VM_SYSTEM_APERTURE_LOW_ADDR MMVM_L2_CNTL IH_RB_BASE \
        C2PMSG_36 C2PMSG_71 MP1_SMN_C2PMSG_82 GCMC_VM_MX_L1_TLB_CNTL GCVM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32 \
        CP_MEC_RS64_PRGRM_CNTR_START RLC_CNTL SH_MEM_CONFIG CP_HQD_EOP_BASE_ADDR \
        CP_MEC_DOORBELL_RANGE_UPPER SDMA0_UTCL1_PAGE SDMA0_QUEUE0_DOORBELL MP1_SMN_C2PMSG_54";
    let addresses = addresses(chip);
    for (names, rule) in [
        (unset, BAD_SETTING),
        ("MMVM_CONTEXT0_CNTL C2PMSG_64 GCVM_CONTEXT0_CNTL RLC_SAFE_MODE", BOOT_ORDER),
        ("CP_HQD_ACTIVE SDMA0_QUEUE0_RB_CNTL", LOST_DOORBELL),
    ] {
        for name in names.split(' ') {
            let register = addresses[name];
            assert_eq!(breach(chip, move |step| is_write(step, register)), Some(rule), "{name}");
        }
    }
    Ok(())
}

/// Those after resetting SDMA, making the security processor's ring and resetting the GPU.
fn without_a_pause(chip: Chip) -> Outcome {
    for pause in [10, 20, 500].map(Duration::from_millis) {
        assert_eq!(breach(chip, move |step| *step == Step::Pause(pause)), Some(MISSING_PAUSE), "{pause:?}");
    }
    Ok(())
}

/// Each flush of a cold boot in turn, until both queues run.
fn without_one_flush(chip: Chip) -> Outcome {
    let images = match chip {
        Chip::Gfx1100 => 17,
        Chip::Gfx1200 => 21,
        Chip::Gfx1201 => 22,
    };
    // The last invalidation of each hub flushes too, as tinygrad's does, although nothing was written.
    let (tables, invalidations, descriptor) = ([Some(STALE_TLB)], [None; 2], [Some(MISSING_HDP_FLUSH)]);
    let expected =
        [&tables[..], &vec![Some(MISSING_HDP_FLUSH); images], &invalidations, &descriptor].concat();
    for (nth, expected) in expected.into_iter().enumerate() {
        let mut seen = 0..;
        let found = breach(chip, move |step| is_write(step, HDP_FLUSH) && seen.next() == Some(nth));
        assert_eq!(found, expected, "flush {nth}");
    }
    Ok(())
}

/// The request is dropped, and the driver is told that it was done.
fn without_one_invalidation(chip: Chip) -> Outcome {
    let (radeon, addresses, lying) = (mock(chip), addresses(chip), Arc::new(AtomicBool::new(false)));
    let [request, answer] = ["REQ", "ACK"].map(|name| addresses[&format!("GCVM_INVALIDATE_ENG17_{name}")]);
    let shared = Arc::clone(&lying);
    let lie = move |access: Access<'_>| match access {
        Access::Read(Bar::Registers, at, [word]) if at == 4 * u64::from(answer) => {
            *word |= u32::from(shared.load(Relaxed));
        }
        _ => {}
    };
    let mut gpu = boot_tapped(&radeon, lie).unwrap();
    let [_, mut copy] = exercise(&mut gpu).unwrap();
    lying.store(true, Relaxed);
    radeon.drop_steps(move |step| is_write(step, request));
    gpu.map(FREE, SPARE..SPARE + 4096, Caching::Uncached).unwrap();
    let error = copy.reach(&mut gpu, FREE, SPARE).unwrap_err();
    assert!(error.to_string().contains(STALE_TLB.name()), "{error}");
    Ok(())
}
