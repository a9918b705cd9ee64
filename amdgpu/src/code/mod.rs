//! Code objects: the ELF files that LLVM writes for `amdgcn-amd-amdhsa` (its `AMDGPUUsage.rst`).
//!
//! An object, linked or not, becomes one image that runs at any address. Kernel `NAME` is described by the
//! 64 bytes at symbol `NAME.kd`.

mod descriptor;
mod link;

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{ELFMAG, EM_AMDGPU};
use object::read::elf::{ElfFile64, FileHeader};

pub use self::descriptor::Descriptor;
use self::link::Image;
use crate::Chip;

/// The bits of the ELF flags that name the chip.
const EF_AMDGPU_MACH: u32 = 0xFF;
/// How many kernels an error lists.
const NAMES_SHOWN: usize = 8;

type Elf<'a> = ElfFile64<'a, LE>;

/// Why a code object or one of its kernels cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum CodeError {
    #[error("the code is not an ELF file")]
    NotElf,
    #[error("the code object is truncated or damaged: {0}")]
    Damaged(String),
    #[error("the code object is for ELF machine {machine}, not for an AMD GPU")]
    Foreign { machine: u16 },
    #[error("the code object is for {built_for}, but the GPU is a {chip}")]
    WrongChip { built_for: String, chip: Chip },
    #[error("the code object needs more than the {limit} bytes of memory that one may have")]
    TooLarge { limit: u64 },
    #[error("the code object uses symbols that it does not define: {0:?}")]
    Undefined(Vec<String>),
    #[error("the code object has a relocation of type {0}, and only relative ones are supported")]
    Relocation(u32),
    #[error("the code object has no kernel {name:?}; among its kernels are {known:?}")]
    NoKernel { name: String, known: Vec<String> },
    #[error(
        "kernel {name:?} has properties {properties:#x}; only 0x408, an argument pointer and 32-wide waves, is supported"
    )]
    Properties { name: String, properties: u16 },
    #[error("kernel {name:?} needs {wanted} {resource}, and the GPU gives at most {limit}")]
    Resource { name: String, resource: &'static str, wanted: u32, limit: u32 },
    #[error("kernel {name:?} takes {expected} bytes of arguments, but its parameters add up to {declared}")]
    Arguments { name: String, expected: u32, declared: u32 },
}

impl From<object::Error> for CodeError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// A parsed and relocated code object.
#[derive(Debug)]
pub struct CodeObject {
    image: Vec<u8>,
    /// The offset of each kernel's descriptor in the image.
    kernels: BTreeMap<String, u64>,
}

impl CodeObject {
    /// Checks that `bytes` are a whole code object for `chip`, and lays it out.
    pub fn parse(bytes: &[u8], chip: Chip) -> Result<Self, CodeError> {
        if !bytes.starts_with(&ELFMAG) {
            return Err(CodeError::NotElf);
        }
        let elf = Elf::parse(bytes)?;
        check_target(&elf, chip)?;
        let image = Image::link(&elf)?;
        Ok(Self { kernels: image.kernels(&elf)?, image: image.bytes })
    }

    /// The bytes to place in GPU memory, at a multiple of 256.
    pub fn image(&self) -> &[u8] {
        &self.image
    }

    /// The descriptor of kernel `name`.
    pub fn kernel(&self, name: &str) -> Result<Descriptor, CodeError> {
        let Some(&offset) = self.kernels.get(name) else {
            let known = self.kernels.keys().take(NAMES_SHOWN).cloned().collect();
            return Err(CodeError::NoKernel { name: name.into(), known });
        };
        Descriptor::read(name, &self.image, offset)
    }
}

fn check_target(elf: &Elf<'_>, chip: Chip) -> Result<(), CodeError> {
    let machine = elf.elf_header().e_machine(LE);
    if machine != EM_AMDGPU {
        return Err(CodeError::Foreign { machine: machine.0 });
    }
    let number = elf.elf_header().e_flags(LE).0 & EF_AMDGPU_MACH;
    match Chip::ALL.into_iter().find(|&known| machine_number(known) == number) {
        Some(built_for) if built_for == chip => Ok(()),
        Some(built_for) => Err(CodeError::WrongChip { built_for: built_for.to_string(), chip }),
        None => Err(CodeError::WrongChip { built_for: format!("AMD GPU number {number:#x}"), chip }),
    }
}

fn machine_number(chip: Chip) -> u32 {
    match chip {
        Chip::Gfx1100 => 0x41,
        Chip::Gfx1200 => 0x48,
        Chip::Gfx1201 => 0x4E,
    }
}
