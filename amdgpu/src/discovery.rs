//! The discovery table, in which the GPU lists its blocks, their versions and their register bases.
//!
//! The video BIOS leaves it near the top of VRAM. Its layout is that of Linux's `discovery.h`.

use std::fmt;

use crate::bus::{Bar, Bus};
use crate::registers::Block;
use crate::{Chip, Result, Shaders};

const TABLE_SIZE: usize = 10 << 10;
const DISTANCE_FROM_TOP: u64 = 64 << 10;
const BINARY_SIGNATURE: u32 = 0x2821_1407;
const LIST_SIGNATURE: u32 = u32::from_le_bytes(*b"IPDS");
const MOST_DIES: usize = 16;
/// Registers lie in no later segment.
const SEGMENTS: usize = 6;

// Byte offsets in BAR5 that are the same on every GPU, since no base is known yet.
const MM_INDEX: u64 = 0;
const MM_DATA: u64 = 4;
const MM_INDEX_HI: u64 = 4 * 6;
const RCC_CONFIG_MEMSIZE: u64 = 4 * 0xDE3;
const MM_INDEX_SELECTS_VRAM: u32 = 1 << 31;

/// No supported card has less, or more, in MiB.
const PLAUSIBLE_VRAM: std::ops::RangeInclusive<u32> = 256..=256 << 10;

/// The blocks that must be present, in the order of [`Block`], with their hardware ids.
const HARDWARE_IDS: [(Block, u16); 8] = [
    (Block::Gc, 11),
    (Block::Hdp, 41),
    (Block::Mmhub, 34),
    (Block::Mp0, 255),
    (Block::Mp1, 1),
    (Block::Nbio, 108),
    (Block::Osssys, 40),
    (Block::Sdma0, 42),
];

/// Why the GPU's description of itself is of no use.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants and fields are")]
pub enum DiscoveryError {
    #[error("the GPU reports {0} MiB of VRAM, so it has not started; check its power supply")]
    VramSize(u32),
    #[error("the GPU's discovery table has {found:#010x} in place of the signature {expected:#010x}")]
    Signature { expected: u32, found: u32 },
    #[error("the GPU's discovery table points to byte {0}, beyond its {TABLE_SIZE} bytes")]
    OutOfBounds(usize),
    #[error("the GPU's discovery table lists no {0:?} block")]
    MissingBlock(Block),
    #[error("the GPU's discovery table gives no usable base for register {0}")]
    MissingBase(&'static str),
    #[error("the GPU's discovery table describes its shaders in layout {0}; layouts 1 and 2 are known")]
    ShaderLayout(u16),
    #[error("the GPU's discovery table gives {value} as the {what}")]
    ShaderFigure { what: &'static str, value: u32 },
    #[error("the GPU's graphics block has version {0}; gfx1100, gfx1200 and gfx1201 are supported")]
    Unsupported(String),
}

/// The major, minor and revision numbers of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version(pub [u8; 3]);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, revision] = self.0;
        write!(f, "{major}.{minor}.{revision}")
    }
}

#[derive(Debug)]
struct Record {
    version: Version,
    bases: Vec<u32>,
}

/// What the GPU says about itself.
#[derive(Debug)]
pub(crate) struct Discovery {
    pub chip: Chip,
    pub shaders: Shaders,
    pub vram_size: u64,
    records: Vec<Record>,
}

impl Discovery {
    pub fn read(bus: &mut dyn Bus) -> Result<Self> {
        let mebibytes = bus.read_word(Bar::Registers, RCC_CONFIG_MEMSIZE)?;
        if !PLAUSIBLE_VRAM.contains(&mebibytes) {
            return Err(DiscoveryError::VramSize(mebibytes).into());
        }
        let vram_size = u64::from(mebibytes) << 20;
        let mut table = Table::open(bus, vram_size - DISTANCE_FROM_TOP)?;
        table.expect(0, BINARY_SIGNATURE)?;
        let (list, shaders) = (table.u16(12)?, table.u16(20)?);
        let records = table.records(list.into())?;
        let chip = match records[Block::Gc as usize].version {
            Version([11, 0, 0]) => Chip::Gfx1100,
            Version([12, 0, 0]) => Chip::Gfx1200,
            Version([12, 0, 1]) => Chip::Gfx1201,
            other => return Err(DiscoveryError::Unsupported(other.to_string()).into()),
        };
        Ok(Self { chip, shaders: table.shaders(shaders.into())?, vram_size, records })
    }

    pub fn version(&self, block: Block) -> Version {
        self.records[block as usize].version
    }

    /// The address of a segment, in words.
    pub fn base(&self, block: Block, segment: usize) -> Option<u32> {
        self.records[block as usize].bases.get(segment).copied()
    }
}

/// The table's words. Beyond a small BAR each costs three transfers, so only those asked for are fetched.
struct Table<'a> {
    bus: &'a mut dyn Bus,
    offset: u64,
    words: Vec<Option<u32>>,
}

impl<'a> Table<'a> {
    fn open(bus: &'a mut dyn Bus, offset: u64) -> Result<Self> {
        let words = if offset + TABLE_SIZE as u64 <= bus.bar_size(Bar::Vram) {
            let mut words = vec![0; TABLE_SIZE / 4];
            bus.read(Bar::Vram, offset, &mut words)?;
            words.into_iter().map(Some).collect()
        } else {
            // VRAM is whole mebibytes, so the table crosses no boundary of 2 GiB.
            bus.write(Bar::Registers, MM_INDEX_HI, &[(offset >> 31) as u32])?;
            vec![None; TABLE_SIZE / 4]
        };
        Ok(Self { bus, offset, words })
    }

    /// The first instance of each block of [`HARDWARE_IDS`].
    fn records(&mut self, list: usize) -> Result<Vec<Record>> {
        self.expect(list, LIST_SIGNATURE)?;
        let base_size = if self.u8(list + 78)? & 1 == 1 { 8 } else { 4 };
        let mut found = HARDWARE_IDS.map(|_| None);
        for die in 0..usize::from(self.u16(list + 12)?).min(MOST_DIES) {
            let header = usize::from(self.u16(list + 16 + 4 * die)?);
            let mut at = header + 4;
            for _ in 0..self.u16(header + 2)? {
                let (id, instance, count) = (self.u16(at)?, self.u8(at + 2)?, usize::from(self.u8(at + 3)?));
                if let Some(&(block, _)) = HARDWARE_IDS.iter().find(|known| known.1 == id && instance == 0) {
                    let version = Version(self.bytes(at + 4)?);
                    let bases = (0..count.min(SEGMENTS)).map(|index| self.u32(at + 8 + index * base_size));
                    found[block as usize] = Some(Record { version, bases: bases.collect::<Result<_>>()? });
                }
                at += 8 + count * base_size;
            }
        }
        let records = found.into_iter().zip(HARDWARE_IDS);
        records.map(|(record, (block, _))| Ok(record.ok_or(DiscoveryError::MissingBlock(block))?)).collect()
    }

    fn shaders(&mut self, at: usize) -> Result<Shaders> {
        let (units_per_array, arrays_per_engine) = match self.u16(at + 4)? {
            // This layout counts two groups of workgroup processors, each of two compute units.
            1 => {
                (self.u32(at + 16)?.saturating_add(self.u32(at + 20)?).saturating_mul(2), self.u32(at + 76)?)
            }
            2 => (self.u32(at + 16)?, self.u32(at + 20)?),
            other => return Err(DiscoveryError::ShaderLayout(other).into()),
        };
        let plausible = |what, value| match value {
            1..=1024 => Ok(value),
            _ => Err(DiscoveryError::ShaderFigure { what, value }),
        };
        let engines = plausible("number of shader engines", self.u32(at + 12)?)?;
        let units = units_per_array.saturating_mul(arrays_per_engine).saturating_mul(engines);
        Ok(Shaders {
            engines,
            compute_units: plausible("number of compute units", units)?,
            scratch_slots_per_unit: plausible("number of scratch slots", self.u32(at + 64)?)?,
            lds_size: plausible("size of LDS in KiB", self.u32(at + 68)?)? << 10,
        })
    }

    fn expect(&mut self, at: usize, expected: u32) -> Result<()> {
        match self.u32(at)? {
            found if found == expected => Ok(()),
            found => Err(DiscoveryError::Signature { expected, found }.into()),
        }
    }

    fn u32(&mut self, at: usize) -> Result<u32> {
        self.bytes(at).map(u32::from_le_bytes)
    }

    fn u16(&mut self, at: usize) -> Result<u16> {
        self.bytes(at).map(u16::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self, at: usize) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = self.u8(at + index)?;
        }
        Ok(bytes)
    }

    fn u8(&mut self, at: usize) -> Result<u8> {
        let word = match self.words.get_mut(at / 4).ok_or(DiscoveryError::OutOfBounds(at))? {
            Some(word) => word,
            unknown => {
                let index = (self.offset + (at & !3) as u64) as u32 | MM_INDEX_SELECTS_VRAM;
                self.bus.write(Bar::Registers, MM_INDEX, &[index])?;
                unknown.insert(self.bus.read_word(Bar::Registers, MM_DATA)?)
            }
        };
        Ok(word.to_le_bytes()[at % 4])
    }
}
