//! Pooling: reductions over sliding windows.

use hcq::DType;

use super::call::{Call, Lower, Lowered};
use super::window::Window;
use crate::graph::{Coordinate, Op, Scalar, Tensor, strides};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("MaxPool", max_pool),
    ("AveragePool", average_pool),
    ("LpPool", |c| Pool::new(c).and_then(|pool| norm(c, |x| pool.reduce(x, Op::Add)))),
    ("GlobalMaxPool", |c| Ok(c.x()?.reduce(Op::Max, &spatial_axes(c)?))),
    ("GlobalAveragePool", |c| Ok(c.x()?.mean(&spatial_axes(c)?))),
    ("GlobalLpPool", |c| spatial_axes(c).and_then(|axes| norm(c, |x| x.sum(&axes)))),
];

pub fn spatial_axes(call: &Call) -> Lowered<Vec<usize>> {
    Ok((2..call.ranked(0, 2)?.rank()).collect())
}

/// The norm that the attribute `p` names, over whatever `sum` adds up.
pub fn norm<'g>(call: &Call<'g>, sum: impl FnOnce(Tensor<'g>) -> Tensor<'g>) -> Lowered<Tensor<'g>> {
    let power = call.positive("p", 2)? as f32;
    let [power, root] = [power, power.recip()].map(|exponent| call.graph.splat(DType::F32, &[], exponent));
    Ok(sum(call.x()?.abs().pow(power)).pow(root))
}

struct Pool {
    windows: Vec<Window>,
    /// The output's shape, and then that of the window.
    shape: Vec<usize>,
    rank: usize,
}

impl Pool {
    fn new(call: &Call) -> Lowered<Self> {
        let input = call.ranked(0, 3)?.shape();
        let sizes = crate::onnx::shape(&call.ints("kernel_shape").unwrap_or_default())?;
        let windows = Window::sliding(call, &input[2..], &sizes)?;
        Ok(Self { shape: [&input[..2], &Window::lengths(&windows)].concat(), windows, rank: input.len() })
    }

    fn slide<'g>(&self, x: Tensor<'g>, fill: Scalar) -> Tensor<'g> {
        let axes = [0, 1].map(Coordinate::of).into_iter().chain(Window::coordinates(&self.windows, 2));
        x.affine(&self.shape, axes.collect(), fill)
    }

    fn combine<'g>(&self, windows: Tensor<'g>, op: Op) -> Tensor<'g> {
        windows.reduce(op, &Vec::from_iter(self.rank..self.shape.len())).reshape(&self.shape[..self.rank])
    }

    fn reduce<'g>(&self, x: Tensor<'g>, op: Op) -> Tensor<'g> {
        self.combine(self.slide(x, op.identity(x.dtype())), op)
    }
}

fn max_pool<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, pool) = (call.x()?, Pool::new(call)?);
    let largest = pool.reduce(x, Op::Max);
    if call.wants_more() {
        let (shape, rank) = (x.shape(), x.rank());
        let mut steps = strides(&shape);
        if call.flag("storage_order") {
            (2..rank).for_each(|axis| steps[axis] = shape[2..axis].iter().product());
        }
        let offset = |axis: usize| call.graph.coordinates(&shape, axis) * steps[axis] as i64;
        let offsets =
            pool.slide((1..rank).map(offset).fold(offset(0), |sum, next| sum + next), i32::MAX.into());
        let wins = pool.slide(x, 0.into()).equal(largest.reshape_axes(rank..rank, &vec![1; rank - 2]));
        call.also(pool.combine(wins.select(offsets, i32::MAX), Op::Min).cast(DType::I64));
    }
    Ok(largest)
}

fn average_pool<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, pool) = (call.x()?, Pool::new(call)?);
    let mut mean = pool.reduce(x, Op::Add);
    for (axis, window) in (2..).zip(&pool.windows) {
        let (before, after) =
            if call.flag("count_include_pad") { (window.before, window.after) } else { (0, 0) };
        let counted = call.graph.splat(DType::F32, &[(before + window.input as i64 + after) as usize], 1);
        let shifted = [Window { before: window.before - before, ..*window }];
        let sizes = counted.affine(&Window::lengths(&shifted), Window::coordinates(&shifted, 0).collect(), 0);
        let sizes = sizes
            .as_splat()
            .map_or_else(|| sizes.sum(&[1]), |_| call.graph.splat(DType::F32, &[], window.size as i64));
        mean = mean / sizes.along(axis, pool.rank);
    }
    Ok(mean)
}
