//! Arrays that come from numpy, and the rules by which they become a model's.

use std::borrow::Cow;

use half::f16;
use hcq::{DType, Port, TensorType};

use crate::{Array, Error, Result};

/// An array as numpy gives it, little-endian and in row-major order.
///
/// Only numpy's two default types, float64 and int64, convert: any other was chosen, and so is a mistake.
#[derive(Clone, Debug)]
pub struct NumpyArray<'a> {
    /// The type of its elements, or `None` for float64, which no model takes.
    pub dtype: Option<DType>,
    /// Its dimensions.
    pub shape: Cow<'a, [usize]>,
    /// Its elements.
    pub bytes: Cow<'a, [u8]>,
}

impl NumpyArray<'_> {
    /// Its elements in the type of `port`, copied only if they convert. `role` is what the port is to the model.
    pub fn fit(&self, role: &str, Port { name, ty }: &Port) -> Result<Cow<'_, [u8]>> {
        let refuse = |problem| Error::Invalid(format!("{role} {name:?} is {ty}, {problem}"));
        let bytes = self.convert(ty.dtype).map_err(refuse)?;
        match *self.shape == ty.shape {
            true => Ok(bytes),
            false => Err(refuse(format!("but is given the shape {:?}", self.shape))),
        }
    }

    /// It as one of [`crate::Options::examples`], unless it has a float that float32 cannot hold.
    pub fn example(&self) -> Option<Array> {
        let dtype = self.dtype.unwrap_or(DType::F32);
        Some(Array { ty: TensorType::new(dtype, &*self.shape), bytes: self.convert(dtype).ok()?.into() })
    }

    fn convert(&self, dtype: DType) -> Result<Cow<'_, [u8]>, String> {
        let is_float = match self.dtype {
            Some(own) if own == dtype => return Ok(Cow::Borrowed(&self.bytes)),
            Some(DType::I64) => false,
            Some(own) => return Err(format!("but is given {own}{:?}", self.shape)),
            None => true,
        };
        let mut converted = Vec::with_capacity(self.bytes.len() / 8 * dtype.size());
        for (index, &element) in self.bytes.as_chunks().0.iter().enumerate() {
            let value =
                if is_float { f64::from_le_bytes(element) } else { i64::from_le_bytes(element) as f64 };
            let bits = narrow(value, dtype, is_float)
                .ok_or_else(|| format!("which cannot hold {value:?} at {index}"))?;
            converted.extend(&bits.to_le_bytes()[..dtype.size()]);
        }
        Ok(converted.into())
    }
}

/// The port of this name. `role` is what the ports are to the model.
pub fn find_port<'p>(
    role: &str,
    ports: impl Iterator<Item = &'p Port> + Clone,
    name: &str,
) -> Result<&'p Port> {
    ports
        .clone()
        .find(|port| port.name == name)
        .ok_or_else(|| hcq::Error::unknown(role, name, ports.map(|port| &port.name)).into())
}

/// The bits of `value` in another type, if it fits. Only a float may be rounded, and only to a float.
fn narrow(value: f64, dtype: DType, may_round: bool) -> Option<u64> {
    /// Up to here a float64 holds every integer.
    const EXACT: f64 = (1u64 << 53) as f64;
    let float = |kept: f64, bits: u64| {
        let fits = if may_round {
            kept.is_finite() || !value.is_finite()
        } else {
            kept == value && value.abs() < EXACT
        };
        fits.then_some(bits)
    };
    let integer = |min: f64, max: f64| {
        (value.fract() == 0.0 && (min..=max).contains(&value)).then_some(value as i64 as u64)
    };
    match dtype {
        DType::F32 => float((value as f32).into(), (value as f32).to_bits().into()),
        DType::F16 => float(f16::from_f64(value).into(), f16::from_f64(value).to_bits().into()),
        DType::Bool => integer(0.0, 1.0),
        DType::U8 => integer(0.0, u8::MAX.into()),
        DType::I8 => integer(i8::MIN.into(), i8::MAX.into()),
        DType::I32 => integer(i32::MIN.into(), i32::MAX.into()),
        DType::I64 => integer(-EXACT, EXACT),
    }
}
