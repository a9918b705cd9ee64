//! The kinds of GPU that code is compiled for.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// What a kernel or a recording runs on. A mock has the target of the GPU that it stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Target {
    /// Adreno 630. Code is our container of ir3 kernels, or Qualcomm's OpenCL container.
    A630,
    /// Radeon RX 7900. Code is an ELF code object, as for the next two.
    Gfx1100,
    /// Radeon RX 9060.
    Gfx1200,
    /// Radeon RX 9070.
    Gfx1201,
    /// Any WebGPU adapter. Code is WGSL text.
    WebGpu,
    /// Any OpenCL device. Code is OpenCL C text.
    OpenCl,
    /// An NVIDIA GPU. Code is PTX, and perhaps a zero byte and its machine code for one GPU.
    Cuda,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 7] =
        [Self::A630, Self::Gfx1100, Self::Gfx1200, Self::Gfx1201, Self::WebGpu, Self::OpenCl, Self::Cuda];

    /// The name that the command line uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::A630 => "a630",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1200 => "gfx1200",
            Self::Gfx1201 => "gfx1201",
            Self::WebGpu => "webgpu",
            Self::OpenCl => "opencl",
            Self::Cuda => "cuda",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|target| target.name() == name)
            .ok_or_else(|| Error::unknown("target", name, Self::ALL.map(Self::name)))
    }
}
