//! The discovery table: whole, beyond a small BAR, and damaged.

use std::sync::mpsc;

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::registers::Block;
use hcq_amdgpu::{Chip, DiscoveryError, Error, Gpu, Result};
use hcq_test_support::Outcome;
use zerocopy::IntoBytes;

use crate::rig::{Access, boot, boot_tapped, exercise, failure, mock, tests};

tests! {
    each_chip: [a_small_bar_finds_the_same_gpu],
    once: [each_kind_of_damage_is_named, a_gpu_that_has_not_started_is_named, random_damage_never_panics],
}

const TABLE_WORDS: usize = 2560;

fn boot_damaged(mut damage: impl FnMut(&mut [u8]) + Send + 'static) -> Result<Gpu> {
    boot_tapped(&mock("gfx1200"), move |access| match access {
        Access::Read(Bar::Vram, _, words) if words.len() == TABLE_WORDS => damage(words.as_mut_bytes()),
        _ => {}
    })
}

fn offset(table: &[u8], at: usize) -> usize {
    u16::from_le_bytes([table[at], table[at + 1]]).into()
}

/// Where the record of the block with this id and version starts.
fn record(table: &[u8], id: u8, version: [u8; 3]) -> usize {
    table.windows(7).position(|record| record[..3] == [id, 0, 0] && record[4..] == version).unwrap()
}

fn a_small_bar_finds_the_same_gpu(chip: Chip) -> Outcome {
    let large = boot(&mock(chip)).unwrap();
    let mut small = boot(&mock(format!("{chip},small-bar"))).unwrap();
    assert_eq!(small.bus().bar_size(Bar::Vram), 256 << 20);
    assert_eq!((small.chip(), small.shaders()), (chip, large.shaders()));
    assert_eq!(small.usable_vram(), 32 << 20..(16 << 30) - (64 << 20));
    exercise(&mut small).unwrap();
    small.shutdown().unwrap();
    Ok(())
}

fn each_kind_of_damage_is_named() -> Outcome {
    use DiscoveryError::*;
    type Damage = fn(&mut [u8]);
    let cases: [(Damage, DiscoveryError); 8] = [
        (|table| table.fill(0xFF), Signature { expected: 0x2821_1407, found: u32::MAX }),
        (|table| table[offset(table, 12)] = 0, Signature { expected: 0x5344_5049, found: 0x5344_5000 }),
        (|table| table[12..14].fill(0xFF), OutOfBounds(0xFFFF)),
        (|table| table[record(table, 41, [7, 0, 0])] = 200, MissingBlock(Block::Hdp)),
        (|table| table[record(table, 11, [12, 0, 0]) + 4] = 10, Unsupported("10.0.0".into())),
        (|table| table[record(table, 34, [4, 1, 0]) + 11] = 0xFF, MissingBase("MMMC_VM_FB_LOCATION_BASE")),
        (|table| table[offset(table, 20) + 4] = 3, ShaderLayout(3)),
        (
            |table| table[offset(table, 20) + 12] = 0,
            ShaderFigure { what: "number of shader engines", value: 0 },
        ),
    ];
    for (damage, expected) in cases {
        let error = failure(boot_damaged(damage));
        assert!(matches!(&error, Error::Discovery(found) if *found == expected), "{expected:?}: {error}");
    }
    Ok(())
}

fn a_gpu_that_has_not_started_is_named() -> Outcome {
    for size in [0, u32::MAX] {
        let error = failure(boot_tapped(&mock("gfx1200"), move |access| {
            if let Access::Read(_, _, words) = access {
                words.fill(size);
            }
        }));
        assert!(
            matches!(error, Error::Discovery(DiscoveryError::VramSize(found)) if found == size),
            "{error}"
        );
    }
    Ok(())
}

fn random_damage_never_panics() -> Outcome {
    let (sender, receiver) = mpsc::channel();
    boot_damaged(move |table| sender.send(offset(table, 20).max(offset(table, 12)) + 256).unwrap()).unwrap();
    let used = receiver.recv().unwrap();
    let refused = (0..200).filter(|&seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let damage =
            move |table: &mut [u8]| (0..20).for_each(|_| table[random.usize(..used)] = random.u8(..));
        matches!(boot_damaged(damage), Err(Error::Discovery(_)))
    });
    assert!(refused.count() > 20);
    Ok(())
}
