//! The kernel descriptor: what a kernel needs, and the register values that start it.

use zerocopy::little_endian::{I64, U16, U32};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::CodeError;
use crate::Generation;
use crate::vram::ALIGNMENT;

const ENABLE_SGPR_KERNARG_SEGMENT_PTR: u16 = 1 << 3;
const ENABLE_WAVEFRONT_SIZE32: u16 = 1 << 10;

/// tinygrad runs gfx11 waves as privileged, to work round that chip's context saving.
const RSRC1_PRIV: u32 = 1 << 20;
const RSRC2_LDS_SIZE_SHIFT: u32 = 15;
const LDS_GRANULE: u32 = 512;

/// `kernel_descriptor_t` of LLVM's `AMDHSAKernelDescriptor.h`.
#[derive(FromBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Raw {
    group_segment_fixed_size: U32,
    private_segment_fixed_size: U32,
    kernarg_size: U32,
    _reserved0: [u8; 4],
    kernel_code_entry_byte_offset: I64,
    _reserved1: [u8; 20],
    compute_pgm_rsrc3: U32,
    compute_pgm_rsrc1: U32,
    compute_pgm_rsrc2: U32,
    kernel_code_properties: U16,
    _reserved2: [u8; 6],
}

const _: () = assert!(size_of::<Raw>() == 64);

/// One kernel of a code object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    /// The offset of the first instruction in the image.
    pub entry: u64,
    /// The bytes of LDS that a workgroup uses.
    pub lds_size: u32,
    /// The bytes of scratch memory that a thread uses.
    pub scratch_size: u32,
    /// The bytes of arguments that the kernel reads.
    pub arguments_size: u32,
    resources: [u32; 3],
}

impl Descriptor {
    /// Reads the descriptor of kernel `name` at `offset` in a relocated `image`.
    pub fn read(name: &str, image: &[u8], offset: u64) -> Result<Self, CodeError> {
        let outside = |part| CodeError::Damaged(format!("the {part} of kernel {name:?} is out of place"));
        let raw = image.get(offset as usize..).and_then(|rest| Raw::ref_from_prefix(rest).ok());
        let (raw, _) = raw.ok_or_else(|| outside("descriptor"))?;
        let entry = offset.wrapping_add_signed(raw.kernel_code_entry_byte_offset.get());
        if entry >= image.len() as u64 || !entry.is_multiple_of(ALIGNMENT) {
            return Err(outside("code"));
        }
        let properties = raw.kernel_code_properties.get();
        if properties != ENABLE_SGPR_KERNARG_SEGMENT_PTR | ENABLE_WAVEFRONT_SIZE32 {
            return Err(CodeError::Properties { name: name.into(), properties });
        }
        Ok(Self {
            entry,
            lds_size: raw.group_segment_fixed_size.get(),
            scratch_size: raw.private_segment_fixed_size.get(),
            arguments_size: raw.kernarg_size.get(),
            resources: [raw.compute_pgm_rsrc1, raw.compute_pgm_rsrc2, raw.compute_pgm_rsrc3].map(U32::get),
        })
    }

    /// `COMPUTE_PGM_RSRC1` to `COMPUTE_PGM_RSRC3`, with the fields that the compiler leaves to the driver.
    pub fn resources(&self, generation: Generation) -> [u32; 3] {
        let [rsrc1, rsrc2, rsrc3] = self.resources;
        let privileged = if generation == Generation::Gfx11 { RSRC1_PRIV } else { 0 };
        [rsrc1 | privileged, rsrc2 | self.lds_size.div_ceil(LDS_GRANULE) << RSRC2_LDS_SIZE_SHIFT, rsrc3]
    }
}
