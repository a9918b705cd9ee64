//! Reductions and products.

use hcq::DType;

use super::{Coordinate, Form, Op, Reduction, Tensor, Tiling, broadcast_shape, count};

/// A reduction of more elements than this is done in stages, since one workgroup does each result.
const LONG: usize = 1 << 15;
/// So is a product, which then goes without tiles, past this depth.
const DEEP: usize = 1 << 20;
const STAGE: usize = 256;

impl Tensor<'_> {
    /// Combines the elements along `axes` with `Add`, `Mul`, `Min` or `Max`, and leaves them with length 1.
    pub fn reduce(self, op: Op, axes: &[usize]) -> Self {
        let shape = self.shape();
        let length = count(&Vec::from_iter(axes.iter().map(|&axis| shape[axis])));
        let longest = axes.iter().copied().max_by_key(|&axis| shape[axis]);
        let Some(axis) = longest.filter(|_| length > LONG && self.count() / length < LONG) else {
            return self.reduction(op, axes, None);
        };
        let (size, pieces) = (shape[axis].min(STAGE), shape[axis].div_ceil(STAGE));
        let padded = self.stride(axis, 0, pieces * size, 1, op.identity(self.dtype()));
        let partial = padded.reshape_axes(axis..axis + 1, &[pieces, size]).reduction(op, &[axis + 1], None);
        partial.reshape_axes(axis + 1..axis + 2, &[]).reduce(op, axes)
    }

    fn reduction(self, op: Op, axes: &[usize], tiling: Option<Tiling>) -> Self {
        let (mut shape, dtype) = (self.shape(), self.dtype());
        let axes: Vec<_> = axes.iter().copied().filter(|&axis| shape[axis] != 1).collect();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        match dtype {
            _ if axes.is_empty() => self,
            _ if self.count() == 0 => self.graph.splat(dtype, &shape, op.identity(dtype)),
            DType::Bool | DType::U8 | DType::I8 => {
                self.cast(DType::I32).reduction(op, &axes, tiling).cast(dtype)
            }
            _ => self.graph.add(Form::Reduce(Reduction { op, axes, tiling }), &[self], dtype, &shape),
        }
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Op::Add, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        let shape = self.shape();
        self.sum(axes) / axes.iter().map(|&axis| shape[axis] as i64).product::<i64>()
    }

    /// The sum of products over all but the first `kept` axes of two tensors of one shape. Loads are widest
    /// along the last axis.
    pub fn contract(self, other: Self, kept: usize, tiling: Tiling) -> Self {
        let (terms, summed) = (self * other, Vec::from_iter(kept..self.rank()));
        let deep = count(&self.shape()[kept..]) > DEEP;
        let sums = if deep { terms.sum(&summed) } else { terms.reduction(Op::Add, &summed, Some(tiling)) };
        sums.reshape_axes(kept..self.rank(), &[])
    }

    /// The matrix product over the last two axes of tensors that have at least two.
    pub fn matmul(self, other: Self) -> Self {
        let (left, right) = (self.shape(), other.shape());
        let (left_batch, &[rows, depth]) = left.split_last_chunk().expect("a matrix");
        let (right_batch, &[other_depth, columns]) = right.split_last_chunk().expect("a matrix");
        let mut shape = broadcast_shape(&[left_batch.to_vec(), right_batch.to_vec()]);
        let batch = shape.len();
        shape.extend([rows, columns, depth]);
        if depth != other_depth {
            return self.refuse(&shape[..batch + 2], format!("cannot multiply {left:?} by {right:?}"));
        }
        let axes = |own: &[usize], last: [usize; 2]| Vec::from_iter((batch - own.len()..batch).chain(last));
        let left = self.place(&shape, &axes(left_batch, [batch, batch + 2]));
        let right = other.place(&shape, &axes(right_batch, [batch + 2, batch + 1]));
        left.contract(right, batch + 2, Tiling { rows: Some(batch), columns: batch + 1 })
    }

    /// Running sums along an axis. Each round sums a window of the sums of the round before.
    pub fn running_sum(self, axis: usize) -> Self {
        const WINDOW: usize = 32;
        let (shape, rank) = (self.shape(), self.rank());
        let (mut sums, mut reach) = (self, 1);
        while reach < shape[axis] {
            let mut axes: Vec<_> = (0..rank).map(Coordinate::of).collect();
            axes[axis].terms.push((rank, -(reach as i64)));
            let windows = [&shape[..], &[shape[axis].div_ceil(reach).min(WINDOW)]].concat();
            sums = sums.affine(&windows, axes, 0).sum(&[rank]).reshape(&shape);
            reach *= WINDOW;
        }
        sums
    }
}
