//! Operators that are told by a tensor which elements to read or write.

use hcq::DType;

use super::call::{Call, Lower, Lowered, axis, refuse, require};
use super::shape::diagonals;
use crate::graph::{Op, Scalar, Tensor, count, strides};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("Gather", |c| Ok(c.x()?.take(c.axis(0)?, indices(c, 0)?))),
    ("GatherElements", |c| Ok(c.x()?.take_along(c.axis(0)?, elementwise_indices(c)?))),
    ("GatherND", gather_slices),
    ("Scatter", scatter_elements),
    ("ScatterElements", scatter_elements),
    ("ScatterND", scatter_slices),
    ("OneHot", one_hot),
    ("Trilu", triangle),
    ("ReverseSequence", reverse_sequence),
];

/// The second input, which must be integers with at least this many axes.
fn indices<'g>(call: &Call<'g>, rank: usize) -> Lowered<Tensor<'g>> {
    let indices = call.ranked(1, rank)?;
    require!(matches!(indices.dtype(), DType::I32 | DType::I64), "its indices are {indices}");
    Ok(indices)
}

fn elementwise_indices<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, indices, along) = (call.x()?, indices(call, 1)?, call.axis(0)?);
    let fits = |axis: usize| axis == along || indices.shape()[axis] <= x.shape()[axis];
    require!(indices.rank() == x.rank() && (0..x.rank()).all(fits), "the indices {indices} do not suit {x}");
    Ok(indices)
}

/// The coordinates that the last axis of the indices lists, one tensor for each, and the shape that they have.
fn listed_coordinates<'g>(call: &Call<'g>, batch: usize) -> Lowered<(Vec<Tensor<'g>>, Vec<usize>)> {
    let (x, indices) = (call.x()?, indices(call, batch + 1)?);
    let (mut shape, last) = (indices.shape(), indices.rank() - 1);
    let depth = shape.remove(last);
    let fits = depth > 0 && batch + depth <= x.rank() && shape[..batch] == x.shape()[..batch];
    require!(fits, "the indices {indices} do not suit {x}");
    Ok(((0..depth).map(|at| indices.at(last, at)).collect(), shape))
}

fn gather_slices<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, batch) = (call.x()?, axis(call.int("batch_dims", 0), call.x()?.rank())?);
    let (coordinates, listed) = listed_coordinates(call, batch)?;
    let slice = &x.shape()[batch + coordinates.len()..];
    let shape = [&listed, slice].concat();
    let open = coordinates.iter().map(|_| None);
    let axes = (0..batch).map(Some).chain(open).chain((listed.len()..shape.len()).map(Some)).collect();
    let padded = |lookup: &Tensor<'g>| lookup.reshape_axes(listed.len()..listed.len(), &vec![1; slice.len()]);
    Ok(x.gather(&shape, axes, &Vec::from_iter(coordinates.iter().map(padded))))
}

fn scatter_elements<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, along, indices) = (call.x()?, call.axis(0)?, elementwise_indices(call)?);
    let (shape, mut targets, mut updates) = (x.shape(), indices.position(x.shape()[along]), call.input(2)?);
    updates = updates.reshape(&indices.shape());
    for axis in (0..shape.len()).filter(|&axis| axis != along) {
        (targets, updates) =
            (targets.stride(axis, 0, shape[axis], 1, -1), updates.stride(axis, 0, shape[axis], 1, 0));
    }
    scatter(call, x, along, targets, updates)
}

fn scatter_slices<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, (coordinates, listed)) = (call.x()?, listed_coordinates(call, 0)?);
    let shape = x.shape();
    let (indexed, slice) = shape.split_at(coordinates.len());
    let mut rows = call.graph.splat(DType::I32, &listed, 0);
    for ((coordinate, &length), stride) in coordinates.iter().zip(indexed).zip(strides(indexed)) {
        let position = coordinate.position(length);
        let ignored = rows.less(0) | position.less(0) | !position.less(length as i64);
        rows = (rows + position * stride as i64).unless(ignored, -1);
    }
    let updates = call.input(2)?.reshape(&[count(&listed), count(slice)]);
    Ok(scatter(call, x.reshape(&[count(indexed), count(slice)]), 0, rows.along(0, 2), updates)?
        .reshape(&shape))
}

/// Sends each update to its target along an axis. Each result looks through all targets, so no two threads write
/// one element, and a target out of range is ignored.
fn scatter<'g>(
    call: &Call<'g>,
    x: Tensor<'g>,
    axis: usize,
    targets: Tensor<'g>,
    updates: Tensor<'g>,
) -> Lowered<Tensor<'g>> {
    if updates.count() == 0 {
        return Ok(x);
    }
    let opened = |all: Tensor<'g>| all.reshape_axes(axis..axis, &[1]);
    let places = call.graph.coordinates(&x.reshape_axes(axis + 1..axis + 1, &[1]).shape(), axis);
    let hits = opened(targets).equal(places);
    let over_hits =
        |values, op: Op, none: Scalar| hits.select(values, none).reduce(op, &[axis + 1]).at(axis + 1, 0);
    let op = match call.text("reduction", "none") {
        "add" => Op::Add,
        "mul" => Op::Mul,
        "min" => Op::Min,
        "max" => Op::Max,
        "none" => {
            let last = over_hits(call.graph.coordinates(&hits.shape(), axis + 1), Op::Max, (-1).into());
            return Ok(last.less(0).select(x, updates.take_along(axis, last.broadcast(&x.shape()))));
        }
        other => refuse!("there is no reduction {other:?}"),
    };
    Ok(x.binary(op, over_hits(opened(updates), op, op.identity(x.dtype()))))
}

fn one_hot<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, values) = (call.x()?, call.input(2)?.reshape(&[2]));
    let depth = crate::onnx::shape(&[call.scalar(1)?.map_or(-1, Scalar::int)])?[0];
    let axis = axis(call.int("axis", -1), x.rank() + 1)?;
    let classes = call.graph.coordinates(&[depth], 0).along(axis, x.rank() + 1);
    Ok(x.position(depth)
        .reshape_axes(axis..axis, &[1])
        .equal(classes)
        .select(values.at(0, 1), values.at(0, 0)))
}

fn triangle<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.ranked(0, 2)?;
    let edge =
        call.optional(1).map_or(call.graph.splat(DType::I32, &[], 0), |edge| edge.reshape(&[]).saturated());
    Ok(x.unless(
        if call.int("upper", 1) != 0 { diagonals(x).less(edge) } else { diagonals(x).greater(edge) },
        0,
    ))
}

fn reverse_sequence<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.ranked(0, 2)?;
    let (time, batch) = (axis(call.int("time_axis", 0), 2)?, axis(call.int("batch_axis", 1), 2)?);
    let (steps, lengths) =
        (call.graph.coordinates(&x.shape(), time), indices(call, 1)?.saturated().along(batch, x.rank()));
    Ok(x.take_along(time, steps.less(lengths).select(lengths - 1 - steps, steps).broadcast(&x.shape())))
}
