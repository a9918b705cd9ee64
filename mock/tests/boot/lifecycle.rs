//! Cold, warm and unclean boots: and what happens when one goes wrong.

use std::sync::mpsc;
use std::time::Duration;

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::{BootOptions, Chip, Error, Gpu, Result, Start};
use hcq_mock::radeon::Radeon;
use hcq_test_support::Outcome;

use crate::rig::{Access, addresses, boot, boot_tapped, bridge, exercise, failure, mock, tap, tests};

tests! {
    each_chip: [
        each_start_gives_a_working_gpu,
        a_power_limit_is_set_and_read_back,
        every_wait_has_a_deadline,
    ],
    once: [
        a_reset_can_be_asked_for,
        tinygrads_marker_means_an_unclean_start,
        a_boot_that_failed_halfway_is_not_trusted,
        refusals_name_what_was_refused,
        unplugging_at_any_point_is_an_error,
    ],
}

/// Boots while `change` alters each word that is read from the register `name`.
fn boot_misreading(
    radeon: &Radeon,
    options: BootOptions,
    name: &str,
    mut change: impl FnMut(u32) -> u32 + Send + 'static,
) -> Result<Gpu> {
    let offset = 4 * u64::from(addresses(radeon.chip())[name]);
    let bus = tap(radeon, move |access| match access {
        Access::Read(Bar::Registers, at, [word]) if at == offset => *word = change(*word),
        _ => {}
    });
    Gpu::boot(bus, &radeon.firmware(), options)
}

fn run(radeon: &Radeon, expected: Start) -> Gpu {
    let mut gpu = boot(radeon).unwrap();
    assert_eq!((gpu.chip(), gpu.start()), (radeon.chip(), expected));
    exercise(&mut gpu).unwrap();
    gpu
}

fn each_start_gives_a_working_gpu(chip: Chip) -> Outcome {
    for options in ["", ",late=1", ",landing", ",small-bar,late=2"] {
        let radeon = mock(format!("{chip}{options}"));
        run(&radeon, Start::Cold).shutdown().unwrap();
        run(&radeon, Start::Warm).shutdown().unwrap();
        run(&radeon, Start::Warm);
        run(&radeon, Start::Reset).shutdown().unwrap();
        run(&radeon, Start::Warm).shutdown().unwrap();
        radeon.power_cycle();
        run(&radeon, Start::Cold);
        assert_eq!(radeon.complaints().first(), None);
    }
    Ok(())
}

fn a_power_limit_is_set_and_read_back(chip: Chip) -> Outcome {
    let options = BootOptions { power_limit: Some(77), ..BootOptions::default() };
    let radeon = mock(chip);
    exercise(&mut Gpu::boot(bridge(&radeon), &radeon.firmware(), options).unwrap()).unwrap();

    let ignored = |reply| if reply == 77 { 300 } else { reply };
    let error = failure(boot_misreading(&radeon, options, "MP1_SMN_C2PMSG_82", ignored));
    assert!(matches!(error, Error::PowerLimit { wanted: 77, reported: 300 }), "{error}");
    Ok(())
}

fn every_wait_has_a_deadline(chip: Chip) -> Outcome {
    let addresses = addresses(chip);
    let stuck = [
        ("MMVM_INVALIDATE_ENG17_ACK", 0, "a TLB invalidation"),
        ("GCVM_INVALIDATE_ENG17_ACK", 0, "a TLB invalidation"),
        ("C2PMSG_35", 0, "the security processor's bootloader"),
        ("C2PMSG_81", 0, "the secure OS to start"),
        ("C2PMSG_64", 0, "the secure OS to take commands"),
        ("C2PMSG_64", 0x8000_0001, "the secure OS to create its ring"),
        ("MP1_SMN_C2PMSG_90", 0, "the SMU to answer"),
        ("CP_STAT", 1, "the command processors to be idle"),
        ("RLC_RLCS_BOOTLOAD_STATUS", 0, "the RLC to load the firmware"),
        ("RLC_SAFE_MODE", 1, "the RLC to enter safe mode"),
    ];
    for (name, value, awaited) in stuck {
        let (offset, (sender, pauses)) = (4 * u64::from(addresses[name]), mpsc::channel());
        let error = failure(boot_tapped(&mock(chip), move |access| match access {
            Access::Read(Bar::Registers, at, words) if at == offset => words.fill(value),
            Access::Pause(duration) => sender.send(duration).unwrap(),
            _ => {}
        }));
        assert!(
            matches!(error, Error::TimedOut { what, last, .. } if (what, last) == (awaited, value)),
            "{error}"
        );
        let pauses: Vec<_> = pauses.try_iter().collect();
        assert!(pauses.len() < 6000, "waiting for {awaited} spins");
        assert!(pauses.iter().sum::<Duration>() < Duration::from_secs(11));
    }
    Ok(())
}

fn a_reset_can_be_asked_for() -> Outcome {
    let radeon = mock("gfx1200");
    run(&radeon, Start::Cold).shutdown().unwrap();
    let (sender, mastering) = mpsc::channel();
    let bus = tap(&radeon, move |access| {
        if let Access::Master(enabled) = access {
            sender.send(enabled).unwrap();
        }
    });
    let mut gpu = Gpu::boot(bus, &radeon.firmware(), BootOptions { reset: true, power_limit: None }).unwrap();
    assert_eq!(gpu.start(), Start::Reset);
    assert_eq!(mastering.try_iter().collect::<Vec<_>>(), [false, true]);
    exercise(&mut gpu).unwrap();
    Ok(())
}

fn tinygrads_marker_means_an_unclean_start() -> Outcome {
    let radeon = mock("gfx1200");
    let mut gpu = run(&radeon, Start::Cold);
    gpu.shutdown().unwrap();
    let marker = addresses(gpu.chip())["SCRATCH_REG7"];
    gpu.bus().write(Bar::Registers, 4 * u64::from(marker), &[0xA000_0008]).unwrap();
    drop(gpu);
    run(&radeon, Start::Reset);
    Ok(())
}

fn a_boot_that_failed_halfway_is_not_trusted() -> Outcome {
    let radeon = mock("gfx1200");
    run(&radeon, Start::Cold).shutdown().unwrap();
    // This leaves the hub's semaphore taken, on which a second warm boot would wait in vain.
    failure(boot_misreading(&radeon, BootOptions::default(), "MMVM_INVALIDATE_ENG17_ACK", |_| 0));
    run(&radeon, Start::Reset);
    Ok(())
}

fn refusals_name_what_was_refused() -> Outcome {
    let respond = |response: [u32; 5]| {
        failure(boot_tapped(&mock("gfx1100"), move |access| match access {
            Access::Read(Bar::Vram, _, words) if words.len() == 5 => words.copy_from_slice(&response),
            _ => {}
        }))
        .to_string()
    };
    assert!(
        respond([0xFFFF_0007, 0, 0, 0, 0]).contains("refused psp_13_0_0_sos.bin, with status 0xffff0007")
    );
    assert!(respond([0, 0, 0, 0, 1 << 30]).contains("needs 1073741824 bytes of trusted memory"));

    let refuse = |response| if response == 1 { 0xFE } else { response };
    let error =
        failure(boot_misreading(&mock("gfx1100"), BootOptions::default(), "MP1_SMN_C2PMSG_90", refuse));
    assert!(error.to_string().contains("refused SetDriverDramAddrHigh"), "{error}");
    Ok(())
}

fn unplugging_at_any_point_is_an_error() -> Outcome {
    let whole = mock("gfx1200");
    drop(bridge(&whole));
    let enumeration = whole.counts().transfers;
    let whole = mock("gfx1200");
    boot(&whole).unwrap();
    for transfer in (enumeration + 1..=whole.counts().transfers).step_by(7) {
        let radeon = mock(format!("gfx1200,unplug={transfer}"));
        let error = failure(boot(&radeon));
        assert!(
            matches!(error, Error::Bus(_)) && error.to_string().contains("unplugged"),
            "{transfer}: {error}"
        );
        assert_eq!(boot(&radeon).unwrap().start(), Start::Cold);
    }
    Ok(())
}
