//! Firmware files, cut into the images that the security processor takes.
//!
//! Positions in the headers are those of Linux's `amdgpu_ucode.h`, and image types those of its `psp_gfx_if.h`.
//! The security processor checks each image's signature, so the driver checks only what it relies on.

mod file;
mod source;

use file::{File, Result};
pub use file::{FirmwareError, FirmwareProblem};
pub use source::{FirmwareFolder, FirmwareSource};

use crate::Generation;
use crate::discovery::{Discovery, Version};
use crate::registers::Block;

/// The parts of the security processor's own file.
mod part {
    pub const SOS: u32 = 1;
    pub const SYS_DRV: u32 = 2;
    pub const KDB: u32 = 3;
    pub const TOC: u32 = 4;
    pub const SPL: u32 = 5;
    pub const SOC_DRV: u32 = 7;
    pub const INTF_DRV: u32 = 8;
    pub const DBG_DRV: u32 = 9;
    pub const RAS_DRV: u32 = 10;
}

/// The types of image that the secure OS loads.
mod kind {
    pub const RLC_V: u32 = 0x07;
    pub const RLC_G: u32 = 0x08;
    pub const SMU: u32 = 0x12;
    pub const RLC_P: u32 = 0x19;
    pub const RLC_IRAM: u32 = 0x1A;
    pub const RLC_DRAM_BOOT: u32 = 0x30;
    pub const IMU_I: u32 = 0x44;
    pub const IMU_D: u32 = 0x45;
    pub const SDMA_UCODE_TH0: u32 = 0x47;
    pub const SDMA_UCODE_TH1: u32 = 0x48;
    /// The command processors' images come in pairs: code, then the stack of pipe 0.
    pub const RS64_PFP: [u32; 2] = [0x57, 0x5A];
    pub const RS64_ME: [u32; 2] = [0x58, 0x5C];
    pub const RS64_MEC: [u32; 2] = [0x59, 0x5E];
}

/// Real files have about ten.
const MOST_SECURE_OS_PARTS: usize = 64;

/// One signed piece of firmware.
pub(crate) struct Image {
    pub file: String,
    /// The image's type, or for the bootloader the command that loads it.
    pub kind: u32,
    pub bytes: Vec<u8>,
}

/// Where the command processors begin to run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StartAddresses {
    /// Those of PFP and ME, which only gfx12 needs running.
    pub graphics: Option<[u64; 2]>,
    pub compute: u64,
}

/// What the security processor loads for itself.
pub(crate) struct SecureOs {
    /// For the bootloader, in order: keys and drivers.
    pub prelude: Vec<Image>,
    /// For the bootloader, last.
    pub kernel: Image,
    /// The table of contents, from which the OS works out how much trusted memory it needs.
    pub contents: Option<Image>,
}

/// All the firmware of one GPU.
pub(crate) struct Firmware {
    pub secure_os: SecureOs,
    pub smu: Image,
    /// In the order of loading.
    pub engines: Vec<Image>,
    pub starts: StartAddresses,
}

impl Firmware {
    pub fn read(source: &dyn FirmwareSource, gpu: &Discovery) -> Result<Self> {
        let generation = gpu.chip.generation();
        let secure_os = secure_os(&File::read(source, "psp", gpu.version(Block::Mp0), "_sos")?, generation)?;
        let smu = File::read(source, "smu", gpu.version(Block::Mp1), "")?.payload(kind::SMU)?;
        let mut engines = sdma(&File::read(source, "sdma", gpu.version(Block::Sdma0), "")?)?;
        let mut gc = GcFiles { source, version: gpu.version(Block::Gc), images: &mut engines };
        let graphics = match generation {
            Generation::Gfx11 => None,
            Generation::Gfx12 => Some([
                gc.command_processor("_pfp", kind::RS64_PFP)?,
                gc.command_processor("_me", kind::RS64_ME)?,
            ]),
        };
        let compute = gc.command_processor("_mec", kind::RS64_MEC)?;
        gc.imu()?;
        gc.rlc()?;
        Ok(Self { secure_os, smu, engines, starts: StartAddresses { graphics, compute } })
    }
}

fn secure_os(file: &File, generation: Generation) -> Result<SecureOs> {
    let (_, minor) = file.layout([2..=2, 0..=1])?;
    // Version 2.1 adds a second count, which leaves out the images for other boards.
    let (count, first_entry) = (file.size(32 + 4 * usize::from(minor))?, 36 + 4 * usize::from(minor));
    if count > MOST_SECURE_OS_PARTS {
        return file.fail(FirmwareProblem::Foreign);
    }
    let find = |part, command| {
        for entry in (0..count).map(|index| first_entry + 16 * index) {
            if file.word(entry)? == part {
                let offset = file.payload_offset()?.saturating_add(file.size(entry + 8)?);
                return file.image(command, offset, file.size(entry + 12)?).map(Some);
            }
        }
        Ok(None)
    };
    // On gfx11 tinygrad sends the key database again in place of the patch-level table, and that boots.
    let patch_levels = if generation == Generation::Gfx11 { part::KDB } else { part::SPL };
    let prelude = [
        (part::KDB, 0x8_0000),
        (patch_levels, 0x1000_0000),
        (part::SYS_DRV, 0x1_0000),
        (part::SOC_DRV, 0xB_0000),
        (part::INTF_DRV, 0xD_0000),
        (part::DBG_DRV, 0xC_0000),
        (part::RAS_DRV, 0xE_0000),
    ];
    let prelude = prelude.into_iter().filter_map(|(part, command)| find(part, command).transpose());
    let Some(kernel) = find(part::SOS, 0x2_0000)? else {
        return file.fail(FirmwareProblem::PartMissing("the secure OS"));
    };
    Ok(SecureOs { prelude: prelude.collect::<Result<_>>()?, kernel, contents: find(part::TOC, 0)? })
}

fn sdma(file: &File) -> Result<Vec<Image>> {
    match file.layout([2..=3, 0..=0])? {
        (2, _) => {
            Ok(vec![file.part(kind::SDMA_UCODE_TH1, 48, 52)?, file.part(kind::SDMA_UCODE_TH0, 24, 36)?])
        }
        _ => Ok(vec![file.part(kind::SDMA_UCODE_TH0, 24, 40)?]),
    }
}

/// Adds the graphics block's files to a list of images.
struct GcFiles<'a> {
    source: &'a dyn FirmwareSource,
    version: Version,
    images: &'a mut Vec<Image>,
}

impl GcFiles<'_> {
    /// Returns the start address.
    fn command_processor(&mut self, suffix: &str, [code, stack]: [u32; 2]) -> Result<u64> {
        let file = File::read(self.source, "gc", self.version, suffix)?;
        file.layout([2..=2, 0..=0])?;
        self.images.extend([file.part(code, 24, 36)?, file.part(stack, 48, 44)?]);
        Ok(u64::from(file.word(56)?) << 32 | u64::from(file.word(52)?))
    }

    fn imu(&mut self) -> Result<()> {
        let file = File::read(self.source, "gc", self.version, "_imu")?;
        file.layout([1..=1, 0..=0])?;
        let code = file.part(kind::IMU_I, 24, 32)?;
        let data = file.image(kind::IMU_D, file.payload_offset()? + code.bytes.len(), file.size(40)?)?;
        self.images.extend([code, data]);
        Ok(())
    }

    fn rlc(&mut self) -> Result<()> {
        let file = File::read(self.source, "gc", self.version, "_rlc")?;
        let (_, minor) = file.layout([2..=2, 2..=3])?;
        self.images.extend([file.part(kind::RLC_IRAM, 160, 156)?, file.part(kind::RLC_DRAM_BOOT, 168, 164)?]);
        if minor == 3 {
            self.images.extend([file.part(kind::RLC_P, 184, 180)?, file.part(kind::RLC_V, 200, 196)?]);
        }
        // The secure OS takes this one as the last of all.
        self.images.push(file.payload(kind::RLC_G)?);
        Ok(())
    }
}
