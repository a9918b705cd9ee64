//! Compiled GPU functions, as plain data that belongs to no device.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Target};

/// Machine code, WGSL or OpenCL C, which may hold several kernels. Clones share the bytes.
#[derive(Clone)]
pub struct Code {
    target: Target,
    bytes: Arc<[u8]>,
    digest: blake3::Hash,
}

impl Code {
    /// Wraps code in the form that [`Target`] describes. It is checked when a device loads it.
    pub fn new(target: Target, bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self { target, digest: blake3::hash(&bytes), bytes }
    }

    /// What it runs on.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The code itself.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn digest(&self) -> blake3::Hash {
        self.digest
    }
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        (self.target, self.digest) == (other.target, other.digest)
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Code({}, {} bytes)", self.target, self.bytes.len())
    }
}

/// One function in some [`Code`], and how it is called.
///
/// Native code and OpenCL C take their arguments in order, as 64-bit pointers and 32-bit scalars. WGSL takes its buffers
/// at `@group(0) @binding(0)` and up, and all its scalars in one uniform at the binding after them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The code that holds it.
    pub code: Code,
    /// Its name there.
    pub entry: String,
    /// The threads of a workgroup, along x, y and z.
    pub workgroup: [u32; 3],
    /// Its parameters, in order.
    pub params: Vec<Param>,
}

impl Kernel {
    /// The error of a device that has no such parameter.
    pub(crate) fn unsupported(&self, param: Param, device: &str) -> Error {
        let what = match param {
            Param::Buffer(_) => "a buffer",
            Param::Scalar => "a scalar",
            Param::Short => "a 16-bit scalar",
            Param::Null => "a null pointer",
            Param::Local => "local memory as an argument",
            Param::Image { .. } => "an image",
        };
        Error::Unsupported(format!("kernel {:?} takes {what}, which {device} cannot", self.entry))
    }
}

/// What a kernel takes as one argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Param {
    /// A range of GPU memory.
    Buffer(Access),
    /// 32 bits.
    Scalar,
    /// 16 bits, the low half of its argument. Only the Adreno and OpenCL have this and the rest.
    Short,
    /// A pointer that is null. Its argument is the scalar 0.
    Null,
    /// Memory that a workgroup shares. Its argument is a scalar, the size in bytes. The Adreno lacks it.
    Local,
    /// A range of GPU memory, seen as an image. One of a single dimension has one row.
    Image {
        /// What the kernel does with it.
        access: Access,
        /// How its pixels lie in the range.
        layout: ImageLayout,
    },
}

impl Param {
    /// A buffer that is only read.
    pub const READ: Self = Self::Buffer(Access::Read);
    /// A buffer of which every byte is overwritten.
    pub const WRITE: Self = Self::Buffer(Access::Write);
    /// A buffer that may be read and written.
    pub const READ_WRITE: Self = Self::Buffer(Access::ReadWrite);

    /// What the kernel does with the memory, or `None` if its argument is a scalar.
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Buffer(access) | Self::Image { access, .. } => Some(access),
            Self::Scalar | Self::Short | Self::Null | Self::Local => None,
        }
    }
}

/// What a kernel does with a range of memory. Barriers follow from it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// It only reads.
    Read,
    /// It overwrites all that matters in the range, so what was there before is not needed.
    Write,
    /// It may do both, or write only a part.
    #[default]
    ReadWrite,
}

impl Access {
    /// Whether the earlier contents matter.
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the contents may change.
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// Rows of four-channel pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageLayout {
    /// The type of a pixel.
    pub format: ImageFormat,
    /// Pixels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// Bytes from one row to the next.
    pub pitch: u32,
}

impl ImageLayout {
    /// The bytes of a row's pixels.
    pub fn row_size(&self) -> u64 {
        let pixel = match self.format {
            ImageFormat::Rgba16Float => 8,
            ImageFormat::Rgba32Float => 16,
        };
        u64::from(self.width) * pixel
    }

    /// The bytes that the image spans.
    pub fn size(&self) -> u64 {
        u64::from(self.pitch) * u64::from(self.height)
    }
}

/// The type of a pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageFormat {
    /// Four half-precision floats.
    Rgba16Float,
    /// Four single-precision floats.
    Rgba32Float,
}
