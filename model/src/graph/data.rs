//! The elements of a constant.

use half::f16;
use hcq::DType;
use prost::bytes::Bytes;

use super::{Affine, Scalar, count, strides};

/// Little-endian elements in row-major order. Weights stay in the memory that the model was read into.
#[derive(Clone, Debug)]
pub struct Data {
    pub dtype: DType,
    pub bytes: Bytes,
}

impl Data {
    /// Stores values of a type. Floats are kept in full precision.
    pub fn collect(dtype: DType, values: impl Iterator<Item = Scalar>) -> Self {
        let dtype = if dtype == DType::F16 { DType::F32 } else { dtype };
        let mut bytes = Vec::with_capacity(values.size_hint().0 * dtype.size());
        values.for_each(|value| encode(dtype, value, &mut bytes));
        Self { dtype, bytes: bytes.into() }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn get(&self, index: usize) -> Scalar {
        let bytes = &self.bytes[..];
        match self.dtype {
            DType::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            DType::F16 => f16::from_le_bytes(bytes.as_chunks().0[index]).to_f32().into(),
            DType::Bool => (bytes[index] != 0).into(),
            DType::U8 => i64::from(bytes[index]).into(),
            DType::I8 => i64::from(bytes[index] as i8).into(),
            DType::I32 => i32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            DType::I64 => i64::from_le_bytes(bytes.as_chunks().0[index]).into(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Scalar> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The elements, if they are floats of full precision. Most weights are, and so skip [`Scalar`].
    fn singles(&self) -> Option<&[[u8; 4]]> {
        (self.dtype == DType::F32).then(|| self.bytes.as_chunks().0)
    }

    /// The products of two lists of such floats.
    pub fn multiply(&self, other: &Self) -> Option<Self> {
        let pairs = self.singles()?.iter().zip(other.singles()?);
        let products = pairs.map(|(a, b)| (f32::from_le_bytes(*a) * f32::from_le_bytes(*b)).to_le_bytes());
        Some(Self { dtype: DType::F32, bytes: Vec::from_iter(products).into_flattened().into() })
    }

    /// Such floats in half precision, unless one is too large for that.
    pub fn to_half(&self) -> Option<Self> {
        let (singles, mut fit) = (self.singles()?, true);
        let halves = Vec::from_iter(singles.iter().map(|&bytes| {
            let value = f32::from_le_bytes(bytes);
            let half = f16::from_f32_const(value);
            fit &= half.is_finite() == value.is_finite();
            half.to_le_bytes()
        }));
        fit.then(|| Self { dtype: DType::F16, bytes: halves.into_flattened().into() })
    }

    /// The elements of a view, which has `shape`, of this data, which has the shape `source`.
    pub fn view(&self, view: &Affine, source: &[usize], shape: &[usize]) -> Self {
        let mut fill = Vec::new();
        encode(self.dtype, view.fill.unwrap_or(Scalar::Int(0)), &mut fill);
        let copy = match fill.len() {
            1 => copy_view::<1>,
            2 => copy_view::<2>,
            4 => copy_view::<4>,
            _ => copy_view::<8>,
        };
        Self { dtype: self.dtype, bytes: copy(&self.bytes, &fill, view, source, shape).into() }
    }
}

fn encode(dtype: DType, value: Scalar, bytes: &mut Vec<u8>) {
    match dtype {
        DType::F32 => bytes.extend_from_slice(&value.float().to_le_bytes()),
        DType::F16 => bytes.extend_from_slice(&f16::from_f32(value.float()).to_le_bytes()),
        _ => bytes.extend_from_slice(&value.convert(dtype).int().to_le_bytes()[..dtype.size()]),
    }
}

/// Copies row by row. The part of a row that lies inside the source is one evenly spaced run.
fn copy_view<const SIZE: usize>(
    bytes: &[u8],
    fill: &[u8],
    view: &Affine,
    source: &[usize],
    shape: &[usize],
) -> Vec<u8> {
    let elements = bytes.as_chunks::<SIZE>().0;
    let mut result = vec![fill.as_chunks::<SIZE>().0[0]; count(shape)];
    let along = super::last_long_axis(shape);
    let (length, outer) = along.map_or((1, &[][..]), |axis| (shape[axis], &shape[..axis]));
    let (source_strides, outer_strides) = (strides(source), strides(outer));
    let steps: Vec<i64> = view.axes.iter().map(|axis| along.map_or(0, |along| axis.step(along))).collect();
    let offset =
        |at: &[i64]| at.iter().zip(&source_strides).map(|(at, &stride)| at * stride as i64).sum::<i64>();
    let step = offset(&steps);
    let mut start = vec![0; source.len()];
    for (number, row) in result.chunks_exact_mut(length).enumerate() {
        let at =
            |axis: usize| outer.get(axis).map_or(0, |length| number / outer_strides[axis] % length) as i64;
        for (start, axis) in start.iter_mut().zip(&view.axes) {
            *start = axis.offset + axis.terms.iter().map(|&(axis, step)| at(axis) * step).sum::<i64>();
        }
        let inside = |&column: &usize| {
            (0..source.len()).all(|a| (0..source[a] as i64).contains(&(start[a] + steps[a] * column as i64)))
        };
        if let (Some(first), Some(last)) = ((0..length).find(inside), (0..length).rfind(inside)) {
            let mut index = offset(&start) + step * first as i64;
            for element in &mut row[first..=last] {
                *element = elements[index as usize];
                index += step;
            }
        }
    }
    result.into_flattened()
}
