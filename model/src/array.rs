//! Tensors on the host.

use half::f16;
use hcq::{DType, Port, TensorType};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::graph::{Data, Scalar};
use crate::{Error, Result};

/// A Rust type that is the element of a tensor. A boolean is a `u8` that is 0 or 1.
pub trait Element: Copy + FromBytes + IntoBytes + Immutable {
    /// Its type in a tensor.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f32 => F32, f16 => F16, u8 => U8, i8 => I8, i32 => I32, i64 => I64);

/// Checks that elements of the type `T` are those of a port.
pub fn check_element<T: Element>(role: &str, Port { name, ty }: &Port) -> Result<()> {
    match ty.dtype == T::DTYPE || (ty.dtype, T::DTYPE) == (DType::Bool, DType::U8) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("{role} {name:?} is {ty}, not {}", T::DTYPE))),
    }
}

/// A tensor of any type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// Its type and shape.
    pub ty: TensorType,
    /// Its elements, little-endian and in row-major order.
    pub bytes: Vec<u8>,
}

impl Array {
    /// An array with a copy of these elements.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: &[T]) -> Self {
        Self { ty: TensorType::new(T::DTYPE, shape), bytes: elements.as_bytes().to_vec() }
    }

    /// Its elements, each as the nearest `f32`.
    pub fn to_f32(&self) -> Vec<f32> {
        self.data().iter().map(Scalar::float).collect()
    }

    pub(crate) fn data(&self) -> Data {
        Data { dtype: self.ty.dtype, bytes: self.bytes.clone().into() }
    }

    pub(crate) fn check(&self, role: &str, Port { name, ty }: &Port) -> Result<()> {
        match (self.ty == *ty, self.bytes.len()) {
            (false, _) => Err(Error::Invalid(format!("{role} {name:?} is {ty}, not {}", self.ty))),
            (_, size) if size == ty.size() => Ok(()),
            (_, size) => {
                Err(Error::Invalid(format!("{role} {name:?} is {ty}, of {} bytes, not {size}", ty.size())))
            }
        }
    }
}
