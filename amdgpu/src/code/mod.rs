//! Code objects: the ELF files that LLVM writes for `amdgcn-amd-amdhsa` (its `AMDGPUUsage.rst`).
//!
//! An object, linked or not, becomes one image that runs at any address. Kernel `NAME` is described by the
//! 64 bytes at symbol `NAME.kd`.

mod descriptor;
mod link;
mod metadata;

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{ELFMAG, EM_AMDGPU};
use object::read::elf::{ElfFile64, FileHeader};

pub use self::descriptor::Descriptor;
use self::link::Image;
use self::metadata::Convention;
pub use self::metadata::Signature;
use crate::{Chip, Shaders};

/// The bits of the ELF flags that name the chip.
const EF_AMDGPU_MACH: u32 = 0xFF;
const MOST_THREADS: u32 = 1024;
/// Keeps the scratch memory of a wave within what `COMPUTE_TMPRING_SIZE` can say.
const MOST_SCRATCH: u32 = 64 << 10;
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
    #[error("kernel {name:?} needs {wanted} {resource}, but can have at most {limit}")]
    Resource { name: String, resource: &'static str, wanted: u32, limit: u32 },
    #[error("kernel {name:?} takes {expected} bytes of arguments, but its parameters add up to {declared}")]
    Arguments { name: String, expected: u32, declared: u32 },
    #[error(
        "kernel {name:?} takes buffers at the argument offsets {expected:?}, but its parameters put them at {declared:?}"
    )]
    Pointers { name: String, expected: Vec<u32>, declared: Vec<u32> },
    #[error("kernel {name:?} was compiled for the workgroup {expected:?}, not {declared:?}")]
    Workgroup { name: String, expected: [u32; 3], declared: [u32; 3] },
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
    conventions: BTreeMap<String, Convention>,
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
        Ok(Self {
            kernels: image.kernels(&elf)?,
            conventions: Convention::read_all(&elf)?,
            image: image.bytes,
        })
    }

    /// The bytes to place in GPU memory, at a multiple of 256.
    pub fn image(&self) -> &[u8] {
        &self.image
    }

    /// Finds a kernel, and checks that it can be called as `signature` says on these `shaders`.
    pub fn kernel(&self, signature: Signature<'_>, shaders: Shaders) -> Result<Descriptor, CodeError> {
        let Signature { name, workgroup, arguments_size: declared, .. } = signature;
        let Some(&offset) = self.kernels.get(name) else {
            let known = self.kernels.keys().take(NAMES_SHOWN).cloned().collect();
            return Err(CodeError::NoKernel { name: name.into(), known });
        };
        let (kernel, convention) = (Descriptor::read(name, &self.image, offset)?, self.conventions.get(name));
        if kernel.arguments_size != declared {
            return Err(CodeError::Arguments {
                name: name.into(),
                expected: kernel.arguments_size,
                declared,
            });
        }
        convention.map_or(Ok(()), |convention| convention.check(signature))?;
        let most_threads = convention.map_or(MOST_THREADS, |known| known.most_threads.min(MOST_THREADS));
        for (resource, wanted, limit) in [
            ("threads in a workgroup", workgroup.into_iter().fold(1, u32::saturating_mul), most_threads),
            ("bytes of LDS", kernel.lds_size, shaders.lds_size),
            ("bytes of scratch memory a thread", kernel.scratch_size, MOST_SCRATCH),
        ] {
            if wanted > limit {
                return Err(CodeError::Resource { name: name.into(), resource, wanted, limit });
            }
        }
        Ok(kernel)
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
