//! Images: linear RGBA memory that kernels reach through descriptors.

use crate::Result;
use crate::a6xx::*;
use crate::error::require;
use crate::packet::split;

/// An image's address and its pitch are multiples of this.
const ALIGNMENT: u32 = 64;
const MAX_SIDE: u32 = 16384;
const MAX_PITCH: u32 = (1 << 22) - ALIGNMENT;

/// Whole-pixel coordinates, and the border colour outside the image.
pub(crate) const SAMPLER: [u32; SAMPLER_SIZE] = [
    TEX_SAMP_0::WRAP_S.of(A6XX_TEX_CLAMP_TO_BORDER)
        | TEX_SAMP_0::WRAP_T.of(A6XX_TEX_CLAMP_TO_BORDER)
        | TEX_SAMP_0::WRAP_R.of(A6XX_TEX_CLAMP_TO_BORDER),
    TEX_SAMP_1::UNNORM_COORDS.when(true) | TEX_SAMP_1::CUBEMAPSEAMLESSFILTOFF.when(true),
    0,
    0,
];

/// Bits that tinygrad sets in every descriptor, or every texture's, and whose purpose is unknown.
const UNKNOWN_TEXTURE_0: u32 = 0x8;
const UNKNOWN_6: u32 = TEX_MEMOBJ_6::PLANE_PITCH.of(0x40_0000);
const UNKNOWN_7: u32 = 0xd;

/// The type of a pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Four half-precision floats.
    Rgba16Float,
    /// Four single-precision floats.
    Rgba32Float,
}

/// How an image lies in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image {
    /// The type of a pixel.
    pub format: Format,
    /// The pixels of a row.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
    /// The bytes from one row to the next.
    pub pitch: u32,
}

impl Image {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { width, height, pitch, .. } = *self;
        let sides = 1..=MAX_SIDE;
        require!(
            sides.contains(&width) && sides.contains(&height),
            "an image cannot be {width} x {height} pixels: each side is from 1 to {MAX_SIDE}"
        );
        let row = width * self.pixel().0;
        require!(
            (row..=MAX_PITCH).contains(&pitch) && pitch.is_multiple_of(ALIGNMENT),
            "an image {width} pixels wide cannot have a pitch of {pitch} bytes: it is a multiple of {ALIGNMENT} \
             from {row} to {MAX_PITCH}"
        );
        Ok(())
    }

    /// The descriptor through which a kernel stores to the image.
    pub(crate) fn uav(&self, address: u64) -> Result<[u32; DESCRIPTOR_SIZE]> {
        use TEX_MEMOBJ_2::{PITCH, PITCHALIGN, TYPE};
        let aligned = address.is_multiple_of(ALIGNMENT.into());
        require!(aligned, "an image cannot start at {address:#x}, which is not a multiple of {ALIGNMENT}");
        let format = TEX_MEMOBJ_0::FMT.of(self.pixel().1);
        let size = TEX_MEMOBJ_1::WIDTH.of(self.width) | TEX_MEMOBJ_1::HEIGHT.of(self.height);
        let alignment = (self.pitch / ALIGNMENT).trailing_zeros();
        let rows = TYPE.of(A6XX_TEX_2D) | PITCH.of(self.pitch) | PITCHALIGN.of(alignment);
        let [low, high] = split(address);
        Ok([format, size, rows, 0, low, high, UNKNOWN_6, UNKNOWN_7, 0, 0, 0, 0, 0, 0, 0, 0])
    }

    /// The descriptor through which a kernel samples the image.
    pub(crate) fn texture(&self, address: u64) -> Result<[u32; DESCRIPTOR_SIZE]> {
        use TEX_MEMOBJ_0::{SWIZ_W, SWIZ_X, SWIZ_Y, SWIZ_Z};
        let mut descriptor = self.uav(address)?;
        descriptor[0] |= SWIZ_X.of(0) | SWIZ_Y.of(1) | SWIZ_Z.of(2) | SWIZ_W.of(3) | UNKNOWN_TEXTURE_0;
        Ok(descriptor)
    }

    /// The bytes of a pixel, and the hardware's name for its format.
    fn pixel(&self) -> (u32, u32) {
        match self.format {
            Format::Rgba16Float => (8, FMT6_16_16_16_16_FLOAT),
            Format::Rgba32Float => (16, FMT6_32_32_32_32_FLOAT),
        }
    }
}
