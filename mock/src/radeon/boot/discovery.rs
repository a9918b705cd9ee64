//! The IP discovery table, in the layout of Linux's `discovery.h`.

use zerocopy::IntoBytes;

use crate::radeon::chip::{Block, shader_engines};
use crate::radeon::config::Config;

pub const DISTANCE_FROM_TOP: u64 = 64 << 10;
const SIZE: usize = 10 << 10;

const BINARY_SIGNATURE: u32 = 0x2821_1407;
const IP_SIGNATURE: u32 = 0x5344_5049;
const GC_SIGNATURE: u32 = 0x4347;
const HARVEST_SIGNATURE: u32 = 0x5652_4148;
const BINARY_HEADER_SIZE: usize = 60;
const IP_HEADER_SIZE: usize = 80;

/// The video codec, which no compute driver uses. A card lists two, of which the second is fused off.
const VCN: u16 = 12;

pub fn table(config: &Config) -> Vec<u8> {
    let mut binary = vec![0; BINARY_HEADER_SIZE];
    let mut tables = vec![ip_list(config), gc_info(config)];
    tables.extend((!config.traces).then(harvest));
    for (index, table) in tables.iter().enumerate() {
        let info = [binary.len() as u16, checksum(table), table.len() as u16];
        put(&mut binary, 12 + 8 * index, info.as_bytes());
        binary.extend(table);
    }
    let size = binary.len() as u16;
    put(&mut binary, 0, [BINARY_SIGNATURE, 1].as_bytes());
    put(&mut binary, 10, size.as_bytes());
    let sum = checksum(&binary[10..]);
    put(&mut binary, 8, sum.as_bytes());
    binary.resize(SIZE, 0);
    binary
}

fn ip_list(config: &Config) -> Vec<u8> {
    let record = |id: u16, instance: u8, version: [u8; 3], bases: &[u32]| {
        [id.as_bytes(), &[instance, bases.len() as u8], &version, &[0], bases.as_bytes()].concat()
    };
    let mut records = Vec::new();
    if !config.traces {
        records.extend([0, 1].map(|instance| record(VCN, instance, [4, 0, 0], &[0x7800, 0x7E00])));
    }
    records.extend(Block::ALL.map(|block| {
        let bases: Vec<_> = (0..block.traced_bases().len()).map(|at| block.base(at, config.traces)).collect();
        record(block as u16, 0, block.version(config.chip), &bases)
    }));
    let die = [0, records.len() as u16];
    let mut list = [&[0; IP_HEADER_SIZE], die.as_bytes(), &records.concat()].concat();
    let (version, size, dies, die_offset) =
        (4, list.len() as u16, 1, (BINARY_HEADER_SIZE + IP_HEADER_SIZE) as u16);
    put(&mut list, 0, IP_SIGNATURE.as_bytes());
    put(&mut list, 4, [version, size, 0, 0, dies, 0, die_offset].as_bytes());
    list
}

/// Layout 2.1 counts compute units, as in the traces. A card's layout 1.2 counts pairs of them.
fn gc_info(config: &Config) -> Vec<u8> {
    let mut words = [0u32; 32];
    let (wave_size, waves_per_simd, scratch_slots, lds_kib) = (32, 16, 32, 64);
    words[..4].copy_from_slice(&[GC_SIGNATURE, 0, 128, shader_engines(config.chip, config.traces)]);
    words[14..18].copy_from_slice(&[wave_size, waves_per_simd, scratch_slots, lds_kib]);
    if config.traces {
        (words[1], words[4], words[5]) = (0x1_0002, 8, 2);
    } else {
        (words[1], words[4], words[5], words[19]) = (0x2_0001, 3, 1, 2);
    }
    words.as_bytes().to_vec()
}

fn harvest() -> Vec<u8> {
    let mut words = [0u32; 2 + 32];
    (words[0], words[2]) = (HARVEST_SIGNATURE, 1 << 16 | u32::from(VCN));
    words.as_bytes().to_vec()
}

fn put(table: &mut [u8], offset: usize, bytes: &[u8]) {
    table[offset..][..bytes.len()].copy_from_slice(bytes);
}

fn checksum(bytes: &[u8]) -> u16 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte.into()))
}
