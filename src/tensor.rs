//! The types of a recording's inputs and outputs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of an element. All are little-endian, and a boolean is a byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "they are named as in Rust")]
pub enum DType {
    F32,
    F16,
    Bool,
    U8,
    I8,
    I32,
    I64,
}

impl DType {
    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::F16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }
}

impl fmt::Display for DType {
    /// Writes numpy's name for it.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::F32 => "float32",
            Self::F16 => "float16",
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::I32 => "int32",
            Self::I64 => "int64",
        })
    }
}

/// A dense array in row-major order.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    /// The type of its elements.
    pub dtype: DType,
    /// Its dimensions. A scalar has none.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// An array of this type and shape.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// The number of its elements, or `usize::MAX` if there are more.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &dimension| count.saturating_mul(dimension))
    }

    /// Its size in bytes, or `usize::MAX` if it is larger.
    pub fn size(&self) -> usize {
        self.elements().saturating_mul(self.dtype.size())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape)
    }
}

/// An input, an output or a state of a recording.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    /// Its name, which may hold any characters.
    pub name: String,
    /// Its type and shape.
    #[serde(flatten)]
    pub ty: TensorType,
}
