//! Reductions, running sums, and the places of extremes.

use hcq::DType;

use super::call::{Call, Lower, Lowered, axes, axis, require};
use crate::graph::{Op, Scalar, Tensor};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("ReduceSum", |c| reduce(c, Tensor::sum)),
    ("ReduceMean", |c| reduce(c, Tensor::mean)),
    ("ReduceProd", |c| reduce(c, |x, axes| x.reduce(Op::Mul, axes))),
    ("ReduceMin", |c| reduce(c, |x, axes| x.reduce(Op::Min, axes))),
    ("ReduceMax", |c| reduce(c, |x, axes| x.reduce(Op::Max, axes))),
    ("ReduceSumSquare", |c| reduce(c, |x, axes| x.square().sum(axes))),
    ("ReduceL1", |c| reduce(c, |x, axes| x.abs().sum(axes))),
    ("ReduceL2", |c| reduce(c, |x, axes| x.square().sum(axes).sqrt())),
    ("ReduceLogSum", |c| reduce(c, |x, axes| x.sum(axes).ln())),
    ("ReduceLogSumExp", |c| reduce(c, log_sum_exp)),
    ("ArgMin", |c| argument(c, Op::Min)),
    ("ArgMax", |c| argument(c, Op::Max)),
    ("CumSum", running_sum),
    ("TopK", top),
];

/// Lists up to this length are ranked by comparing every pair.
const RANKED_WHOLE: usize = 256;

fn reduce<'g>(call: &Call<'g>, function: fn(Tensor<'g>, &[usize]) -> Tensor<'g>) -> Lowered<Tensor<'g>> {
    let given = call.list("axes", 1)?.filter(|axes| !axes.is_empty());
    let axes = axes(given.or(call.flag("noop_with_empty_axes").then(Vec::new)), call.x()?.rank())?;
    Ok(drop_axes(call, function(call.x()?, &axes), &axes))
}

fn drop_axes<'g>(call: &Call<'g>, reduced: Tensor<'g>, axes: &[usize]) -> Tensor<'g> {
    let kept = |(axis, _): &(usize, usize)| call.int("keepdims", 1) != 0 || !axes.contains(axis);
    reduced.reshape(&Vec::from_iter(
        reduced.shape().into_iter().enumerate().filter(kept).map(|(_, length)| length),
    ))
}

fn log_sum_exp<'g>(x: Tensor<'g>, axes: &[usize]) -> Tensor<'g> {
    let offset = x.reduce(Op::Max, axes).clamp(f32::MIN, f32::MAX);
    (x - offset).exp().sum(axes).ln() + offset
}

/// The first or last place along an axis of the least or greatest element. A NaN counts as both.
pub fn position_of(x: Tensor<'_>, extreme: Op, axis: usize, last: bool) -> Tensor<'_> {
    let mut wins = x.equal(x.reduce(extreme, &[axis]));
    if x.is_float() {
        wins = wins | x.is_nan();
    }
    let pick = if last { Op::Max } else { Op::Min };
    wins.select(x.graph.coordinates(&x.shape(), axis), pick.identity(DType::I32)).reduce(pick, &[axis])
}

fn argument<'g>(call: &Call<'g>, extreme: Op) -> Lowered<Tensor<'g>> {
    let (x, axis) = (call.x()?, call.axis(0)?);
    require!(x.shape()[axis] > 0, "axis {axis} of {x} is empty");
    Ok(drop_axes(
        call,
        position_of(x, extreme, axis, call.flag("select_last_index")).cast(DType::I64),
        &[axis],
    ))
}

fn running_sum<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    let axis = axis(call.scalar(1)?.map_or(0, Scalar::int), x.rank())?;
    let length = x.shape()[axis];
    let turn = |x: Tensor<'g>| {
        if call.flag("reverse") { x.stride(axis, length as i64 - 1, length, -1, 0) } else { x }
    };
    Ok(turn(turn(x).stride(axis, -i64::from(call.flag("exclusive")), length, 1, 0).running_sum(axis)))
}

fn top<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, axis) = (call.x()?, call.axis(-1)?);
    let (wanted, last) = (call.scalar(1)?.map_or(call.int("k", -1), Scalar::int), x.rank() - 1);
    require!((0..=x.shape()[axis] as i64).contains(&wanted), "cannot take {wanted} along axis {axis} of {x}");
    let mut swap: Vec<_> = (0..=last).collect();
    swap.swap(axis, last);
    let places = best(x.permute(&swap), wanted as usize, call.int("largest", 1) != 0).permute(&swap);
    call.also(places.cast(DType::I64));
    Ok(x.take_along(axis, places))
}

/// The places of the `wanted` best along the last axis, in order. A long list is cut into heats first.
fn best(x: Tensor<'_>, wanted: usize, largest: bool) -> Tensor<'_> {
    let last = x.rank() - 1;
    let (length, heat) = (x.shape()[last], RANKED_WHOLE.max(4 * wanted));
    if length <= heat {
        return ranked(x, wanted, largest);
    }
    let (heats, worst) = (length.div_ceil(heat), if largest { Op::Max } else { Op::Min }.identity(x.dtype()));
    let entries = x.stride(last, 0, heats * heat, 1, worst).reshape_axes(last..last + 1, &[heats, heat]);
    let winners = ranked(entries, wanted, largest);
    let places = winners + x.graph.coordinates(&winners.shape(), last) * heat as i64;
    let [finalists, places] = [entries.take_along(last + 1, winners), places]
        .map(|all| all.reshape_axes(last..last + 2, &[heats * wanted]));
    places.take_along(last, best(finalists, wanted, largest))
}

/// An element's rank is the number of those that beat it. Ties go to the earlier, and a NaN is the largest.
fn ranked(x: Tensor<'_>, wanted: usize, largest: bool) -> Tensor<'_> {
    let (graph, last) = (x.graph, x.rank() - 1);
    let (own, other) = (x.reshape_axes(last + 1..last + 1, &[1]), x.reshape_axes(last..last, &[1]));
    let (own_place, other_place) =
        (graph.coordinates(&own.shape(), last), graph.coordinates(&other.shape(), last + 1));
    let [low, high] = if largest { [own, other] } else { [other, own] };
    let (mut beaten, mut tied) = (low.less(high), low.equal(high));
    if x.is_float() {
        let [low, high] = [low, high].map(Tensor::is_nan);
        (beaten, tied) = (beaten | (high & !low), tied | (high & low));
    }
    let ranks = (beaten | (tied & other_place.less(own_place))).cast(DType::I32).sum(&[last + 1]);
    let sought = graph.vector(DType::I32, 0..wanted as i64).along(last, last + 2);
    let places = ranks.reshape(&other.shape()).equal(sought).select(other_place, 0).sum(&[last + 1]);
    places.reshape_axes(last + 1..last + 2, &[])
}
