//! How a tensor lies in memory.

use hcq::DType;

use super::ir::{Array, Element, MAX_LANES};
use super::matrix::Packing;
use crate::graph::{Affine, Data, Form, Node, count, last_long_axis, strides};

/// Smaller tensors gain nothing from half precision, so they keep all their digits.
const WORTH_HALVING: usize = 4096;

/// Row-major order, but for one axis that is moved to the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    inner: Option<usize>,
    /// Whether that axis is padded to whole vectors.
    padded: bool,
    /// The order of a matrix unit, which then holds in place of all that.
    pub packing: Option<Packing>,
}

impl Layout {
    pub fn of(node: &Node) -> Self {
        Self { inner: node.contiguous_axis(), padded: false, packing: None }
    }

    pub fn packed(packing: Packing) -> Self {
        Self { inner: None, padded: false, packing: Some(packing) }
    }

    /// For a constant, which a kernel may have in any order: with whole vectors along `inner`, if given.
    pub fn for_constant(node: &Node, inner: Option<usize>) -> Self {
        let padded = inner.is_some_and(|axis| node.shape[axis] > MAX_LANES);
        Self { inner: inner.or(last_long_axis(&node.shape)), padded, packing: None }
    }

    /// The axes, outermost first, and their lengths in memory.
    fn order(self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let order: Vec<_> =
            (0..shape.len()).filter(|&axis| Some(axis) != self.inner).chain(self.inner).collect();
        let unit = |axis| if self.padded && Some(axis) == self.inner { MAX_LANES } else { 1 };
        let lengths = order.iter().map(|&axis| shape[axis].next_multiple_of(unit(axis))).collect();
        (order, lengths)
    }

    pub fn strides(self, shape: &[usize]) -> Vec<usize> {
        let (order, lengths) = self.order(shape);
        let mut result = vec![0; shape.len()];
        order.into_iter().zip(strides(&lengths)).for_each(|(axis, stride)| result[axis] = stride);
        result
    }

    pub fn count(self, shape: &[usize]) -> usize {
        count(&self.order(shape).1)
    }

    /// Puts a constant's elements in this order.
    pub fn arrange(self, data: &Data, shape: &[usize]) -> Vec<u8> {
        let (order, lengths) = self.order(shape);
        if self.inner == last_long_axis(shape) && count(&lengths) == data.len() {
            return data.bytes.to_vec();
        }
        data.view(&Affine::permutation(&order), shape, &lengths).bytes.into()
    }
}

/// The type in which a tensor is stored.
#[derive(Clone, Copy, Debug)]
pub struct Storage(pub DType);

impl Storage {
    /// For a node that only kernels see.
    pub fn internal(node: &Node) -> Self {
        Self(match (&node.form, node.dtype) {
            (Form::Data(data), _) => data.dtype,
            (_, DType::F32 | DType::F16) if node.half && node.count() >= WORTH_HALVING => DType::F16,
            (_, DType::F16) => DType::F32,
            (_, dtype) => dtype,
        })
    }

    /// Stores a constant in half precision if its type or `lowered` allows that, and its values fit.
    pub fn halve_constant(node: &mut Node, lowered: bool) {
        let allowed = (lowered || node.dtype == DType::F16) && node.count() >= WORTH_HALVING;
        if let Form::Data(data) = &mut node.form
            && allowed
            && let Some(half) = data.to_half()
        {
            *data = half;
        }
    }

    /// How many elements of the IR make up one of these.
    pub fn words(self) -> usize {
        if self.0 == DType::I64 { 2 } else { 1 }
    }

    pub fn array(self, count: usize) -> Array {
        let element = match self.0 {
            DType::F32 => Element::F32,
            DType::F16 => Element::F16,
            DType::I32 | DType::I64 => Element::I32,
            DType::Bool | DType::U8 => Element::U8,
            DType::I8 => Element::I8,
        };
        Array { element, len: (count * self.words()) as u32 }
    }
}
