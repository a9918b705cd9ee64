//! The rules of the boot: steps are taken out of a driver's traffic, or added to it.

use std::io;
use std::time::Duration;

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::{BootOptions, Chip, FirmwareFolder, FirmwareSource, Gpu, Start};
use hcq_mock::Rule;
use hcq_mock::radeon::Engine::{Compute, Copy};
use hcq_mock::radeon::rules::*;
use hcq_mock::radeon::{Radeon, Step};
use hcq_test_support::{Outcome, Trial, firmware, trial};
use hcq_usb::Transport;

use crate::rig::{Rig, assert_objects, breach, bridge, test};

/// Segment bases of the mock card, as its discovery table gives them.
const GC_0: u32 = 0x2_1260;
const GC_1: u32 = 0x2_A000;
const PSP: u32 = 0x3_6000;
const SMU: u32 = 0x3_7000;
const MM_HUB: u32 = 0x3_A000;
const IH: u32 = 0x2_10A0;
const HDP_FLUSH: u32 = 0x7_F000 / 4;

pub fn all() -> Vec<Trial> {
    let write = |name, rule, words, address: u32, value: Option<u32>| {
        without(
            name,
            rule,
            words,
            move |step| matches!(*step, Step::Write { address: at, value: it } if at == address && value.is_none_or(|v| v == it)),
        )
    };
    let pauses = |name, words, dropped: fn(u128) -> bool| {
        without(
            name,
            MISSING_PAUSE,
            words,
            move |step| matches!(step, Step::Pause(it) if dropped(it.as_millis())),
        )
    };
    vec![
        write("no_mm_hub", BOOT_ORDER, "MM hub is needed", MM_HUB + 0x564, None),
        write("no_system_driver", BOOT_ORDER, "needs SystemDriver", PSP + 0x63, Some(0x1_0000)),
        write("no_soc_driver", BOOT_ORDER, "needs SocDriver", PSP + 0x63, Some(0xB_0000)),
        write("no_safe_mode", BOOT_ORDER, "safe mode", GC_1 + 0x980, Some(3)),
        write("semaphore_kept", BOOT_ORDER, "never released", MM_HUB + 0x586, None),
        write("no_l2_cache", BAD_SETTING, "GCVM_L2_CNTL", GC_0 + 0x15C4, None),
        write("no_interrupt_ring", BAD_SETTING, "IH_RB_CNTL", IH + 0x80, None),
        write("no_doorbell_aperture", BAD_SETTING, "APER_EN", 0xD20 + 0xC0, None),
        write("sdma_halted", BAD_SETTING, "SDMA0_MCU_CNTL", GC_1 + 0x588E, None),
        write("no_start_address", BAD_SETTING, "PRGRM_CNTR_START", GC_1 + 0x2900, None),
        write("reply_not_cleared", BAD_SETTING, "C2PMSG_90", SMU + 0x29A, None),
        write("no_flush_at_all", MISSING_HDP_FLUSH, "", HDP_FLUSH, None),
        pauses("psp_ring", "PSP's ring", |ms| ms == 20),
        pauses("mec_release", "releasing the MEC", |ms| ms != 20),
        breach("traced_base_on_a_card", "", UNKNOWN_REGISTER, "0xc047", |rig| {
            rig.bus().write(Bar::Registers, 0xC047 * 4, &[1])
        }),
        breach("unknown_smu_message", "", BAD_COMMAND, "0x7f", |rig| {
            send_to_smu(rig, 0x7F)?;
            (0..5).try_for_each(|_| rig.bus().read_word(Bar::Registers, u64::from(SMU + 0x29A) * 4).map(drop))
        }),
        breach("two_smu_messages_at_once", "", MISSING_POLL, "0x2 is answered", |rig| {
            send_to_smu(rig, 2)?;
            send_to_smu(rig, 2)
        }),
        breach("reset_as_bus_master", "", BOOT_ORDER, "bus master", |rig| {
            rig.bus().write(Bar::Registers, u64::from(SMU + 0x28B) * 4, &[2])
        }),
        test("rlc-autoload::not_waited_for", autoload_is_not_waited_for),
        test("bad-firmware::damaged_image", damaged_firmware),
        test("start::cold_warm_unclean_and_after_a_power_cut", reopening),
        trial("start::from_the_real_firmware", real_firmware),
    ]
}

fn without(
    name: &str,
    rule: Rule,
    words: &'static str,
    step: impl Fn(&Step) -> bool + Send + 'static,
) -> Trial {
    test(&format!("{rule}::{name}"), move || {
        let radeon = Radeon::new("gfx1200").unwrap();
        radeon.drop_steps(step);
        let used = Rig::start(&radeon).and_then(|mut rig| {
            rig.gpu.map(0x3000_0000_0000, 0..2 << 20, hcq_amdgpu::Caching::Cached)?;
            Ok(rig.run(Compute, &[]).and_then(|()| rig.run(Copy, &[]))?)
        });
        assert_objects(&radeon, rule, words);
        assert!(used.is_err());
    })
}

fn send_to_smu(rig: &mut Rig, message: u32) -> crate::rig::Fallible {
    let mut writes = [(0x29A, 0), (0x292, 0), (0x282, message)].into_iter();
    writes.try_for_each(|(offset, value)| {
        rig.bus().write(Bar::Registers, u64::from(SMU + offset) * 4, &[value])
    })
}

/// Passes everything on, but answers the polls of the autoload itself.
struct Impatient<T>(T);

impl<T: Transport> Transport for Impatient<T> {
    fn transfer(
        &mut self,
        transfers: &mut [hcq_usb::Transfer<'_>],
        timeout: Duration,
    ) -> Result<(), hcq_usb::TransportError> {
        use hcq_usb::Transfer::{ControlIn, ControlOut};
        if let [ControlOut { data: request, .. }, ControlIn { data: reply, .. }] = transfers {
            let register = (u32::from_le_bytes(request[..4].try_into().unwrap()) & 0xF_FFFF) / 4;
            if let Some((_, value)) =
                [(GC_0 + 0xF40, 0u64), (GC_1 + 0x4E7C, 1 << 31)].iter().find(|it| it.0 == register)
            {
                reply.copy_from_slice(&value.to_le_bytes());
                return Ok(());
            }
        }
        self.0.transfer(transfers, timeout)
    }

    fn pause(&mut self, duration: Duration) {
        self.0.pause(duration);
    }

    fn link_speed(&self) -> u32 {
        self.0.link_speed()
    }
}

fn autoload_is_not_waited_for() {
    let boot = |description| {
        let radeon = Radeon::new(description).unwrap();
        let bus = hcq_usb::Bridge::open(Box::new(Impatient(radeon.connect())), Default::default()).unwrap();
        (Gpu::boot(Box::new(bus), &radeon.firmware(), BootOptions::default()).is_ok(), radeon)
    };
    let (booted, strict) = boot("gfx1200");
    assert!(!booted);
    assert_objects(&strict, RLC_AUTOLOAD, "end of its autoload");
    let (booted, lenient) = boot("gfx1200,tolerate=tinygrad");
    assert!(booted);
    let tolerated: Vec<_> =
        lenient.complaints().tolerated().iter().map(|it| (it.first.rule, it.count)).collect();
    assert_eq!(tolerated, [(RLC_AUTOLOAD, 1)]);
}

struct Damaged(Radeon);

impl FirmwareSource for Damaged {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut file = self.0.firmware().read(name)?;
        file[0x100 + 1000] ^= u8::from(name.ends_with("mec.bin"));
        Ok(file)
    }
}

fn damaged_firmware() {
    let radeon = Radeon::new("gfx1100").unwrap();
    let bus = Box::new(bridge(&radeon).unwrap());
    assert!(Gpu::boot(bus, &Damaged(radeon.clone()), BootOptions::default()).is_err());
    assert_objects(&radeon, BAD_FIRMWARE, "not Mec: byte 1000");
}

fn reopening() {
    for description in
        Chip::ALL.iter().flat_map(|chip| ["", ",small-bar,late=1", ",traces"].map(|it| format!("{chip}{it}")))
    {
        let radeon = Radeon::new(&description).unwrap();
        let open = |expected, close| {
            let mut rig = Rig::start(&radeon).unwrap_or_else(|error| panic!("{description}: {error}"));
            assert_eq!(rig.gpu.start(), expected, "{description}");
            rig.run(Compute, &[]).and_then(|()| rig.run(Copy, &[])).unwrap();
            if close {
                rig.gpu.shutdown().unwrap();
            }
        };
        open(Start::Cold, true);
        open(Start::Warm, false);
        open(Start::Reset, true);
        radeon.power_cycle();
        open(Start::Cold, true);
    }
}

fn real_firmware() -> Outcome {
    let folder = FirmwareFolder(firmware()?.into());
    for chip in Chip::ALL {
        let radeon = Radeon::new(chip.name()).unwrap();
        let gpu = Gpu::boot(Box::new(bridge(&radeon).unwrap()), &folder, BootOptions::default()).unwrap();
        assert_eq!(gpu.chip(), chip);
    }
    Ok(())
}
