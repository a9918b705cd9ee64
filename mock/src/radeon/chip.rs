//! The IP blocks of each chip: their versions, and where their registers lie.

use std::ops::Range;

use hcq_amdgpu::Chip;

/// The segment bases in tinygrad's traces, in dwords. The mock names every register by its address there.
pub const NBIO: [u32; 6] = [0, 0x14, 0xD20, 0x1_0400, 0x241_B000, 0x404_0000];
pub const GC: [u32; 4] = [0x1260, 0xA000, 0x1_C000, 0x240_2C00];
pub const MP: [u32; 5] = [0x1_6000, 0xDC_0000, 0xE0_0000, 0xE4_0000, 0x243_FC00];
pub const MMHUB: [u32; 2] = [0x1_A000, 0x240_8800];
pub const OSSSYS: [u32; 2] = [0x10A0, 0x240_A000];
const HDP: [u32; 2] = [0xF20, 0x240_A400];

/// An IP block, with its hardware id from Linux's `soc15_hw_ip.h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Block {
    Smu = 1,
    Gc = 11,
    MmHub = 34,
    Ih = 40,
    Hdp = 41,
    Sdma = 42,
    Nbio = 108,
    Psp = 255,
}

/// The offsets in each segment at which there are registers.
const WINDOWS: [(Block, usize, Range<u32>); 12] = [
    (Block::Nbio, 0, 0..0x14),
    (Block::Nbio, 1, 0..2),
    (Block::Nbio, 2, 0..0x200),
    (Block::Nbio, 3, 0x4F_7000..0x4F_8000),
    (Block::Nbio, 5, 0xD000..0xE000),
    (Block::Hdp, 0, 0..0x180),
    (Block::Ih, 0, 0..0x1C0),
    (Block::Gc, 0, 0..0x2800),
    (Block::Gc, 1, 0..0x6400),
    (Block::Psp, 0, 0..0x200),
    (Block::Smu, 0, 0x200..0x400),
    (Block::MmHub, 0, 0..0x1000),
];

impl Block {
    pub const ALL: [Self; 8] =
        [Self::Gc, Self::Sdma, Self::MmHub, Self::Nbio, Self::Psp, Self::Smu, Self::Hdp, Self::Ih];

    pub fn version(self, chip: Chip) -> [u8; 3] {
        let by_chip = match self {
            Self::Gc => [[11, 0, 0], [12, 0, 0], [12, 0, 1]],
            Self::Sdma => [[6, 0, 0], [7, 0, 0], [7, 0, 1]],
            Self::MmHub => [[3, 0, 0], [4, 1, 0], [4, 1, 0]],
            Self::Nbio => [[4, 3, 0], [6, 3, 1], [6, 3, 1]],
            Self::Psp | Self::Smu => [[13, 0, 0], [14, 0, 2], [14, 0, 3]],
            Self::Hdp | Self::Ih => [[6, 0, 0], [7, 0, 0], [7, 0, 0]],
        };
        by_chip[chip as usize]
    }

    pub fn traced_bases(self) -> &'static [u32] {
        match self {
            Self::Gc | Self::Sdma => &GC,
            Self::MmHub => &MMHUB,
            Self::Nbio => &NBIO,
            Self::Psp | Self::Smu => &MP,
            Self::Hdp => &HDP,
            Self::Ih => &OSSSYS,
        }
    }

    /// The base of a segment. Without `traces` it is moved, so that only a driver that discovers it works.
    pub fn base(self, segment: usize, traces: bool) -> u32 {
        let shift = match self {
            _ if traces => 0,
            // Discovery itself, and packets, reach these registers at fixed addresses.
            Self::Nbio if segment <= 2 => 0,
            Self::Smu => 0x2_1000,
            _ => 0x2_0000,
        };
        self.traced_bases()[segment] + shift
    }
}

/// Finds the block of a register, and the register's address in the traces.
pub fn locate(address: u32, traces: bool) -> Option<(Block, u32)> {
    WINDOWS.iter().find_map(|(block, segment, offsets)| {
        let offset = address.checked_sub(block.base(*segment, traces)).filter(|at| offsets.contains(at))?;
        Some((*block, block.traced_bases()[*segment] + offset))
    })
}

/// The number of shader engines. Each has two arrays of eight compute units.
pub fn shader_engines(chip: Chip, traces: bool) -> u32 {
    if traces { 2 } else { [6, 2, 4][chip as usize] }
}

pub fn pci_device_id(chip: Chip) -> u32 {
    [0x744C, 0x7590, 0x7550][chip as usize]
}
