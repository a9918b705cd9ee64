//! The GPUs that the driver knows, and the figures that tell them apart.

use std::fmt;

/// A supported GPU, by its name in LLVM.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Chip {
    /// Navi 31, as in the RX 7900.
    Gfx1100,
    /// Navi 44, as in the RX 9060.
    Gfx1200,
    /// Navi 48, as in the RX 9070.
    Gfx1201,
}

/// An architecture. Its chips share their registers and their instruction set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Generation {
    /// RDNA3.
    Gfx11,
    /// RDNA4.
    Gfx12,
}

impl Chip {
    /// Every supported chip.
    pub const ALL: [Self; 3] = [Self::Gfx1100, Self::Gfx1200, Self::Gfx1201];

    /// The name in LLVM, such as `gfx1201`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1200 => "gfx1200",
            Self::Gfx1201 => "gfx1201",
        }
    }

    /// The architecture.
    pub fn generation(self) -> Generation {
        match self {
            Self::Gfx1100 => Generation::Gfx11,
            Self::Gfx1200 | Self::Gfx1201 => Generation::Gfx12,
        }
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The size of the shader array, as the GPU reports it. No figure is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shaders {
    /// The number of shader engines.
    pub engines: u32,
    /// The number of compute units in all engines.
    pub compute_units: u32,
    /// How many waves of one compute unit can use scratch memory at once.
    pub scratch_slots_per_unit: u32,
    /// The bytes of LDS that one workgroup can have.
    pub lds_size: u32,
}
