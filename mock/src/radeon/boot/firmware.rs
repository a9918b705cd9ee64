//! Made-up firmware files, with the headers of Linux's `amdgpu_ucode.h` and the same parts as the real ones.
//!
//! Each part is noise that follows from its kind, so the PSP can tell whether it was given the right bytes.

use std::io;
use std::ops::Range;

use hcq_amdgpu::{Chip, FirmwareSource, Generation};
use zerocopy::IntoBytes;

use crate::radeon::chip::Block;

/// Where the command processors start, as in the real files.
pub const START_ADDRESS: u64 = 0x7_0000_0000_3000;

const MAGIC: &[u8; 8] = b"hcq mock";
const HEADER_ROOM: u32 = 0x100;
const IP_VERSION: Range<usize> = 12..16;

/// A part of a file. Those of the PSP's own file are 0x100 plus their `psp_fw_type`; the others their `GFX_FW_TYPE`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    SecureOs = 0x101,
    SystemDriver = 0x102,
    KeyDatabase = 0x103,
    TableOfContents = 0x104,
    SecurityPatchLevels = 0x105,
    SocDriver = 0x107,
    InterfaceDriver = 0x108,
    DebugDriver = 0x109,
    RasDriver = 0x10A,
    RlcV = 0x07,
    RlcG = 0x08,
    Smu = 0x12,
    RlcP = 0x19,
    RlcIram = 0x1A,
    RlcDram = 0x30,
    ImuCode = 0x44,
    ImuData = 0x45,
    SdmaContext = 0x47,
    SdmaControl = 0x48,
    Pfp = 0x57,
    Me = 0x58,
    Mec = 0x59,
    PfpStack = 0x5A,
    MeStack = 0x5C,
    MecStack = 0x5E,
}

use Part::*;

impl Part {
    /// The parts in the file of the PSP itself.
    pub fn of_psp(chip: Chip) -> Vec<Self> {
        let mut parts = vec![SystemDriver, SecureOs, TableOfContents, KeyDatabase, SecurityPatchLevels];
        if chip.generation() == Generation::Gfx12 {
            parts.extend([SocDriver, InterfaceDriver, DebugDriver]);
        }
        parts.extend((chip == Chip::Gfx1201).then_some(RasDriver));
        parts
    }

    /// The parts that the secure OS loads into the other blocks.
    pub fn of_blocks(chip: Chip) -> Vec<Self> {
        let own: &[Self] = match chip.generation() {
            Generation::Gfx11 => &[SdmaControl, RlcP, RlcV],
            Generation::Gfx12 => &[Pfp, PfpStack, Me, MeStack],
        };
        [&[Smu, SdmaContext, Mec, MecStack, ImuCode, ImuData, RlcIram, RlcDram, RlcG], own].concat()
    }

    pub fn bytes(self) -> Vec<u8> {
        // As on a card, the SMU's image is the one that is larger than half of the bridge's SRAM.
        let mut bytes = vec![0; if self == Smu { 0x4_FE00 } else { 0x800 + 0x30 * (self as usize & 0x7F) }];
        fastrand::Rng::with_seed(self as u64).fill(&mut bytes);
        bytes[..MAGIC.len()].copy_from_slice(MAGIC);
        bytes
    }
}

pub fn is_made_up(image: &[u8]) -> bool {
    image.starts_with(MAGIC)
}

/// The firmware files of a mock Radeon. No real GPU accepts them.
#[derive(Debug, Clone, Copy)]
pub struct Firmware(pub(crate) Chip);

impl Firmware {
    /// Every file, with its name.
    pub fn files(self) -> Vec<(String, Vec<u8>)> {
        let gfx12 = self.0.generation() == Generation::Gfx12;
        let mut files = vec![
            ("psp", Block::Psp, "_sos", psp(self.0)),
            ("smu", Block::Smu, "", File::new(&[Smu]).finish((2, 0), &[0x2_0000, 0, 0])),
            ("sdma", Block::Sdma, "", sdma(gfx12)),
            ("gc", Block::Gc, "_mec", processor(Mec, MecStack)),
            ("gc", Block::Gc, "_imu", imu()),
            ("gc", Block::Gc, "_rlc", rlc(gfx12)),
        ];
        if gfx12 {
            files.push(("gc", Block::Gc, "_pfp", processor(Pfp, PfpStack)));
            files.push(("gc", Block::Gc, "_me", processor(Me, MeStack)));
        }
        let named = |(prefix, block, suffix, mut bytes): (&str, Block, &str, Vec<u8>)| {
            let [major, minor, revision] = block.version(self.0);
            bytes[IP_VERSION].copy_from_slice(&[major, 0, minor, 0]);
            (format!("{prefix}_{major}_{minor}_{revision}{suffix}.bin"), bytes)
        };
        files.into_iter().map(named).collect()
    }
}

impl FirmwareSource for Firmware {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let _visit = crate::accounting::Visit::begin();
        let found = self.files().into_iter().find(|(known, _)| known == name);
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("a {} has no such file", self.0));
        found.map(|(_, bytes)| bytes).ok_or_else(missing)
    }
}

/// A file's parts, one after the other, with the offset in the file and the size of each.
struct File {
    body: Vec<u8>,
    places: Vec<(u32, u32)>,
    payload_size: u32,
}

impl File {
    fn new(parts: &[Part]) -> Self {
        let (mut body, mut places) = (Vec::new(), Vec::new());
        for bytes in parts.iter().map(|part| part.bytes()) {
            places.push((HEADER_ROOM + body.len() as u32, bytes.len() as u32));
            body.extend(bytes);
        }
        Self { payload_size: body.len() as u32, body, places }
    }

    /// Adds the common header, and after it `fields`.
    fn finish(self, (major, minor): (u32, u32), fields: &[u32]) -> Vec<u8> {
        let (size, header_size) = (HEADER_ROOM + self.body.len() as u32, 32 + size_of_val(fields) as u32);
        let common = [size, header_size, minor << 16 | major, 0, 1, self.payload_size, HEADER_ROOM, 0];
        let mut file = [common.as_bytes(), fields.as_bytes()].concat();
        file.resize(HEADER_ROOM as usize, 0);
        [file, self.body].concat()
    }
}

fn psp(chip: Chip) -> Vec<u8> {
    let parts = Part::of_psp(chip);
    let file = File::new(&parts);
    let mut fields = vec![parts.len() as u32];
    for (&part, &(offset, size)) in parts.iter().zip(&file.places) {
        fields.extend([part as u32 & 0xFF, 1, offset - HEADER_ROOM, size]);
    }
    file.finish((2, 0), &fields)
}

fn sdma(gfx12: bool) -> Vec<u8> {
    if gfx12 {
        let file = File::new(&[SdmaContext]);
        let (offset, size) = file.places[0];
        return file.finish((3, 0), &[1, offset, size]);
    }
    let file = File::new(&[SdmaContext, SdmaControl]);
    let ((_, context_size), (control, control_size)) = (file.places[0], file.places[1]);
    file.finish((2, 0), &[1, context_size, 0, 0, control, control_size, 0, 0])
}

fn processor(code: Part, stack: Part) -> Vec<u8> {
    let file = File::new(&[code, stack]);
    let ((code, code_size), (stack, stack_size)) = (file.places[0], file.places[1]);
    let start = [START_ADDRESS as u32, (START_ADDRESS >> 32) as u32];
    file.finish((2, 0), &[1, code_size, code, stack_size, stack, start[0], start[1]])
}

fn imu() -> Vec<u8> {
    let file = File::new(&[ImuCode, ImuData]);
    let (code_size, data_size) = (file.places[0].1, file.places[1].1);
    file.finish((1, 0), &[code_size, 0, data_size, code_size])
}

fn rlc(gfx12: bool) -> Vec<u8> {
    let parts: &[Part] =
        if gfx12 { &[RlcG, RlcIram, RlcDram] } else { &[RlcG, RlcIram, RlcDram, RlcP, RlcV] };
    let mut file = File::new(parts);
    file.payload_size = file.places[0].1;
    // The register lists of versions 2.0 and 2.1 come first, and are empty.
    let mut fields = vec![0; 31];
    fields.extend(file.places[1..3].iter().flat_map(|&(offset, size)| [size, offset]));
    fields.extend(file.places[3..].iter().flat_map(|&(offset, size)| [1, 1, size, offset]));
    file.finish((2, if gfx12 { 2 } else { 3 }), &fields)
}
