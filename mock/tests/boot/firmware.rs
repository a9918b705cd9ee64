//! Firmware files: real, packed, missing and damaged.

use std::path::Path;
use std::{fs, io};

use hcq_amdgpu::{BootOptions, Chip, Error, FirmwareFolder, FirmwareProblem, FirmwareSource, Gpu, Start};
use hcq_mock::radeon::{Radeon, Step};
use hcq_test_support::{Outcome, firmware};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::rig::{boot, bridge, exercise, failure, mock, tests};

tests! {
    each_chip: [the_real_files_boot, damaged_headers_never_panic],
    once: [
        a_folder_may_hold_packed_and_plain_files,
        each_kind_of_damage_is_named_and_leaves_the_gpu_untouched,
        unreadable_files_are_named,
    ],
}

const GFX1200_FILES: [&str; 8] = [
    "psp_14_0_2_sos.bin",
    "smu_14_0_2.bin",
    "sdma_7_0_0.bin",
    "gc_12_0_0_pfp.bin",
    "gc_12_0_0_me.bin",
    "gc_12_0_0_mec.bin",
    "gc_12_0_0_imu.bin",
    "gc_12_0_0_rlc.bin",
];

/// The mock's files, changed on their way.
struct Edited<'a, F>(&'a Radeon, F);

impl<F: Fn(&str, &mut Vec<u8>)> FirmwareSource for Edited<'_, F> {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = self.0.firmware().read(name)?;
        self.1(name, &mut bytes);
        Ok(bytes)
    }
}

fn boot_from(radeon: &Radeon, source: &dyn FirmwareSource) -> hcq_amdgpu::Result<Gpu> {
    Gpu::boot(bridge(radeon), source, BootOptions::default())
}

fn set_word(bytes: &mut [u8], at: usize, word: u32) {
    bytes[at..][..4].copy_from_slice(&word.to_le_bytes());
}

fn the_real_files_boot(chip: Chip) -> Outcome {
    let (radeon, files) = (mock(chip), FirmwareFolder(firmware()?.into()));
    for start in [Start::Cold, Start::Warm] {
        let mut gpu = boot_from(&radeon, &files).unwrap();
        assert_eq!(gpu.start(), start);
        exercise(&mut gpu).unwrap();
        gpu.shutdown().unwrap();
    }
    Ok(())
}

fn a_folder_may_hold_packed_and_plain_files() -> Outcome {
    let (radeon, folder) = (mock("gfx1200"), tempfile::tempdir().unwrap());
    for (name, packed) in GFX1200_FILES.into_iter().zip([false, true].into_iter().cycle()) {
        let bytes = radeon.firmware().read(name).unwrap();
        match packed {
            true => fs::write(folder.path().join(format!("{name}.zst")), pack(&bytes)).unwrap(),
            false => fs::write(folder.path().join(name), bytes).unwrap(),
        }
    }
    exercise(&mut boot_from(&radeon, &FirmwareFolder(folder.path().into())).unwrap()).unwrap();
    Ok(())
}

fn pack(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Uncompressed)
}

fn each_kind_of_damage_is_named_and_leaves_the_gpu_untouched() -> Outcome {
    type Damage = fn(&mut Vec<u8>);
    let anywhere: [(Damage, &str); 6] = [
        (|bytes| bytes.clear(), "cut short, with 0 of 32 bytes"),
        (|bytes| bytes.truncate(bytes.len() - 1), "cut short"),
        (|bytes| bytes.push(0), "not AMD GPU firmware"),
        (|bytes| *bytes = b"<!DOCTYPE html><title>404 Not Found</title>".into(), "not AMD GPU firmware"),
        (|bytes| bytes[12] = 9, "for a block of major version 9"),
        (|bytes| bytes[20..64].fill(0xFF), "firmware"),
    ];
    let particular: [(&str, Damage, &str); 5] = [
        ("gc_12_0_0_mec.bin", |bytes| bytes[8] = 1, "header has version 1.0"),
        ("gc_12_0_0_mec.bin", |bytes| set_word(bytes, 48, u32::MAX), "at 4294967295, which is no part"),
        ("sdma_7_0_0.bin", |bytes| set_word(bytes, 40, 0), "places 0 bytes"),
        ("psp_14_0_2_sos.bin", |bytes| set_word(bytes, 32, 0), "lacks the secure OS"),
        (
            "smu_14_0_2.bin",
            |bytes| {
                bytes.resize(1 << 20, 0);
                set_word(bytes, 0, 1 << 20);
                set_word(bytes, 20, 512 << 10);
            },
            "a part of 524288 bytes",
        ),
    ];
    let radeon = mock("gfx1200");
    radeon.start_log();
    let everywhere =
        GFX1200_FILES.into_iter().flat_map(|file| anywhere.map(|(damage, text)| (file, damage, text)));
    for (file, damage, text) in everywhere.chain(particular) {
        let edit = |name: &str, bytes: &mut Vec<u8>| {
            if name == file {
                damage(bytes);
            }
        };
        let message = failure(boot_from(&radeon, &Edited(&radeon, edit))).to_string();
        assert!(message.contains(file) && message.contains(text), "{file}, {text:?}: {message}");
    }
    assert!(radeon.take_log().iter().all(|step| matches!(step, Step::Read { .. } | Step::Pause(_))));
    assert_eq!(boot(&radeon).unwrap().start(), Start::Cold);
    Ok(())
}

fn unreadable_files_are_named() -> Outcome {
    type Prepare = fn(&Path) -> io::Result<()>;
    let cases: [(Prepare, &str); 5] = [
        (|_| Ok(()), "install linux-firmware"),
        (|file| fs::create_dir(file), "is not a file"),
        (|file| fs::File::create(file)?.set_len(1 << 40), "larger than the limit"),
        (|file| fs::write(file.with_extension("bin.zst"), "plain text"), "cannot unpack"),
        (|file| fs::write(file.with_extension("bin.zst"), &pack(&[7; 5000])[..1000]), "cannot unpack"),
    ];
    let radeon = mock("gfx1200");
    for (prepare, text) in cases {
        let folder = tempfile::tempdir().unwrap();
        prepare(&folder.path().join(GFX1200_FILES[0])).unwrap();
        let Error::Firmware(error) = failure(boot_from(&radeon, &FirmwareFolder(folder.path().into())))
        else {
            panic!("not a firmware error");
        };
        assert!(matches!(error.problem, FirmwareProblem::Unreadable(_)));
        assert!(error.file == GFX1200_FILES[0] && error.to_string().contains(text), "{error}");
    }
    Ok(())
}

/// A damaged header is refused by the driver or the GPU, or the damage is to a word that nobody reads.
fn damaged_headers_never_panic(chip: Chip) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..100 {
        let radeon = mock(chip);
        let kind = random.choice(["psp", "smu", "sdma", "mec", "imu", "rlc"]).unwrap();
        let at = 4 * random.usize(..if kind == "psp" || kind == "rlc" { 51 } else { 15 });
        let word = random.u32(..) >> random.u32(..32);
        let edit = |name: &str, bytes: &mut Vec<u8>| {
            if name.contains(kind) {
                set_word(bytes, at, word);
            }
        };
        refused += u32::from(matches!(boot_from(&radeon, &Edited(&radeon, edit)), Err(Error::Firmware(_))));
    }
    assert!(refused > 10, "only {refused} were refused");
    Ok(())
}
