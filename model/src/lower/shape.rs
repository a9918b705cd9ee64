//! Operators that make constants, or that rearrange a tensor in a way that is known at compile time.

use hcq::DType;

use super::call::{Call, Lower, Lowered, axes, refuse, require};
use crate::graph::{MAX_ELEMENTS, Scalar, Tensor, broadcast_shape, count};
use crate::onnx;

pub const OPERATORS: &[(&str, Lower)] = &[
    ("Constant", constant),
    ("ConstantOfShape", constant_of_shape),
    ("Range", range),
    ("EyeLike", eye),
    ("Shape", shape),
    ("Size", |c| Ok(c.graph.splat(DType::I64, &[], c.x()?.count() as i64))),
    ("Reshape", reshape),
    ("Flatten", flatten),
    ("Squeeze", squeeze),
    ("Unsqueeze", unsqueeze),
    ("Transpose", transpose),
    ("Expand", expand),
    ("Tile", tile),
    ("Concat", |c| Ok(Tensor::concat(&c.all()?, c.axis(1)?))),
    ("Split", split),
    ("Slice", slice),
    ("Pad", pad),
    ("CenterCropPad", center),
    ("DepthToSpace", depth_to_space),
    ("SpaceToDepth", space_to_depth),
];

/// The longest list that is written out on the host.
const MAX_LIST: usize = 1 << 24;

fn constant<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let Some(value) = call.node.attribute.first() else { refuse!("it has no value") };
    match (value.name.as_str(), &value.t) {
        ("value", Some(tensor)) => call.constant(tensor),
        ("value_float", _) => Ok(call.graph.splat(DType::F32, &[], value.f)),
        ("value_int", _) => Ok(call.graph.splat(DType::I64, &[], value.i)),
        ("value_floats", _) => Ok(call.graph.vector(DType::F32, value.floats.iter().copied())),
        ("value_ints", _) => Ok(call.graph.vector(DType::I64, value.ints.iter().copied())),
        (other, _) => refuse!("its {other} is not supported"),
    }
}

fn constant_of_shape<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let value = call.attribute("value").and_then(|value| value.t.as_deref());
    let value = value.map_or(Ok(call.graph.splat(DType::F32, &[], 0)), |value| call.constant(value))?;
    Ok(value.reshape(&[]).broadcast(&onnx::shape(&call.required_list("shape", 0)?)?))
}

fn range<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let [Some(start), Some(end), Some(step)] = [call.scalar(0)?, call.scalar(1)?, call.scalar(2)?] else {
        refuse!("it needs a start, an end and a step")
    };
    let x = call.x()?;
    let span = if x.is_float() {
        (end.float() - start.float()).into()
    } else {
        end.int().saturating_sub(start.int()) as f64
    };
    let length = (span / if x.is_float() { step.float().into() } else { step.int() as f64 }).ceil();
    require!(length <= MAX_LIST as f64, "its length is past the limit of {MAX_LIST}");
    let value = |at: i64| match x.is_float() {
        true => Scalar::Float(start.float() + at as f32 * step.float()),
        false => Scalar::Int(start.int().wrapping_add(at.wrapping_mul(step.int()))),
    };
    Ok(call.graph.vector(x.dtype(), (0..length as i64).map(value)))
}

fn eye<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.ranked(0, 2)?;
    Ok(diagonals(x).equal(clamped(call.int("k", 0))).cast(call.dtype("dtype", x.dtype())?))
}

/// How far each element of the last two axes lies above the main diagonal.
pub fn diagonals(x: Tensor<'_>) -> Tensor<'_> {
    let matrix = &x.shape()[x.rank() - 2..];
    x.graph.coordinates(matrix, 1) - x.graph.coordinates(matrix, 0)
}

/// A distance, made small enough to add to others, yet still past the end of any axis if it was.
fn clamped(distance: i64) -> i64 {
    distance.clamp(-2 * MAX_ELEMENTS as i64, 2 * MAX_ELEMENTS as i64)
}

/// A position that may be counted from the end, as in Python.
fn from_start(position: i64, length: usize) -> i64 {
    if position < 0 { clamped(position) + length as i64 } else { clamped(position) }
}

fn shape<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let shape = call.x()?.shape();
    let [start, end] =
        [call.int("start", 0), call.int("end", i64::MAX)].map(|at| from_start(at, shape.len()).max(0));
    Ok(call.graph.vector(
        DType::I64,
        shape.iter().take(end as usize).skip(start as usize).map(|&length| length as i64),
    ))
}

fn reshape<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, wanted) = (call.x()?, call.required_list("shape", 1)?);
    let (old, mut shape) = (x.shape(), wanted.clone());
    for (axis, length) in
        shape.iter_mut().enumerate().filter(|(_, length)| **length == 0 && !call.flag("allowzero"))
    {
        *length = old.get(axis).map_or(0, |&length| length as i64);
    }
    if let Some(open) = shape.iter().position(|&length| length == -1) {
        shape[open] = 1;
        let rest = count(&onnx::shape(&shape)?);
        require!(rest > 0 && x.count().is_multiple_of(rest), "cannot reshape {old:?} to {wanted:?}");
        shape[open] = (x.count() / rest) as i64;
    }
    Ok(x.reshape(&onnx::shape(&shape)?))
}

fn flatten<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let shape = call.x()?.shape();
    let axis = if call.int("axis", 1) == shape.len() as i64 { shape.len() } else { call.axis(1)? };
    Ok(call.x()?.reshape(&[count(&shape[..axis]), count(&shape[axis..])]))
}

fn squeeze<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, given) = (call.x()?, call.list("axes", 1)?.filter(|axes| !axes.is_empty()));
    let (shape, named) = (x.shape(), given.is_some());
    let axes = axes(given, shape.len())?;
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis) || (!named && shape[*axis] != 1));
    Ok(x.reshape(&Vec::from_iter(kept.map(|axis| shape[axis]))))
}

fn unsqueeze<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, given) = (call.x()?, call.required_list("axes", 1)?);
    let rank = onnx::shape(&vec![1; x.rank() + given.len()])?.len();
    let (axes, mut old) = (axes(Some(given), rank)?, x.shape().into_iter());
    Ok(x.reshape(&Vec::from_iter(
        (0..rank).filter_map(|axis| if axes.contains(&axis) { Some(1) } else { old.next() }),
    )))
}

fn transpose<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    Ok(x.permute(&axes(call.ints("perm").or_else(|| Some((0..x.rank() as i64).rev().collect())), x.rank())?))
}

fn expand<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, wanted) = (call.x()?, onnx::shape(&call.required_list("shape", 1)?)?);
    Ok(x.broadcast(&broadcast_shape(&[wanted, x.shape()])))
}

fn tile<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (mut x, repeats) = (call.x()?, onnx::shape(&call.required_list("repeats", 1)?)?);
    require!(repeats.len() == x.rank(), "its repeats {repeats:?} are not for {x}");
    for (axis, (length, times)) in x.shape().into_iter().zip(repeats).enumerate() {
        x = x.repeat(axis, times).reshape_axes(axis..axis + 2, &[length * times]);
    }
    Ok(x)
}

fn split<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, axis, parts) = (call.x()?, call.axis(0)?, call.node.output.len());
    let length = x.shape()[axis] as i64;
    let even = (length as usize).div_ceil(parts) as i64;
    let sizes = call.list("split", 1)?.filter(|sizes| !sizes.is_empty());
    let sizes = sizes
        .unwrap_or_else(|| (0..parts as i64).map(|part| (length - part * even).clamp(0, even)).collect());
    let valid = sizes.len() == parts && sizes.iter().all(|size| (0..=length).contains(size));
    require!(
        valid && sizes.iter().sum::<i64>() == length,
        "cannot split axis {axis} of {x} into {parts} of {sizes:?}"
    );
    let mut start = sizes[0] as usize;
    for &size in &sizes[1..] {
        call.also(x.slice(axis, start, size as usize));
        start += size as usize;
    }
    Ok(x.slice(axis, 0, sizes[0] as usize))
}

fn slice<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (mut x, starts, ends) = (call.x()?, call.required_list("starts", 1)?, call.required_list("ends", 2)?);
    let axes = axes(call.list("axes", 3)?.or_else(|| Some((0..starts.len() as i64).collect())), x.rank())?;
    let steps = call.list("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    require!([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], "its lists differ in length");
    require!(!steps.contains(&0), "a step is zero");
    for (at, axis) in axes.into_iter().enumerate() {
        let (length, step) = (x.shape()[axis], clamped(steps[at]));
        let back = i64::from(step < 0);
        let start = from_start(starts[at], length).max(0).min(length as i64 - back);
        let end = from_start(ends[at], length).max(-back).min(length as i64 - back);
        let taken = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        x = x.stride(axis, start, taken, step, 0);
    }
    Ok(x)
}

fn pad<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (mut x, pads) = (call.x()?, call.required_list("pads", 1)?);
    let (axes, mode) = (axes(call.list("axes", 3)?, x.rank())?, call.text("mode", "constant"));
    require!(pads.len() == 2 * axes.len(), "its pads {pads:?} are not for {} axes", axes.len());
    let value = call.optional(2).filter(|value| value.count() > 0).map(|value| value.reshape(&[]));
    let fill = value.map_or(Some(call.float("value", 0.0).into()), Tensor::as_splat);
    let (mut inside, mut picks) = (call.graph.splat(DType::Bool, &x.shape(), true), vec![None; x.rank()]);
    for (at, &axis) in axes.iter().enumerate() {
        let (length, before, after) =
            (x.shape()[axis] as i64, clamped(pads[at]), clamped(pads[axes.len() + at]));
        let padded = onnx::shape(&[before + length + after])?[0];
        if mode == "constant" {
            x = x.stride(axis, -before, padded, 1, fill.unwrap_or(0.into()));
            inside = inside.stride(axis, -before, padded, 1, false);
        } else if (before, after) != (0, 0) {
            // Negative pads crop first, and what is left is repeated.
            let (first, kept) = (-before.min(0), length + before.min(0) + after.min(0));
            require!(kept > 0 && padded <= MAX_LIST, "cannot pad axis {axis} of {x} by {before} and {after}");
            let period = (2 * kept - 2).max(1);
            let source = |at: i64| {
                Ok(first
                    + match mode {
                        "edge" => at.clamp(0, kept - 1),
                        "wrap" => at.rem_euclid(kept),
                        "reflect" => at.rem_euclid(period).min(period - at.rem_euclid(period)),
                        other => refuse!("there is no mode {other:?}"),
                    })
            };
            picks[axis] =
                Some((0..padded as i64).map(|at| source(at - before.max(0))).collect::<Lowered<_>>()?);
        }
    }
    Ok(match (value, fill) {
        (Some(value), None) if mode == "constant" => inside.select(x, value),
        _ => x.pick(&picks),
    })
}

fn center<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, wanted) = (call.x()?, onnx::shape(&call.required_list("shape", 1)?)?);
    let axes = axes(call.ints("axes"), x.rank())?;
    require!(axes.len() == wanted.len(), "its shape {wanted:?} is not for {} axes", axes.len());
    let fit = |x: Tensor<'g>, (axis, length): (usize, usize)| {
        x.stride(axis, (x.shape()[axis] as i64 - length as i64) / 2, length, 1, 0)
    };
    Ok(axes.into_iter().zip(wanted).fold(x, fit))
}

fn image(call: &Call) -> Lowered<([usize; 4], usize)> {
    let (x, block) = (call.x()?, call.positive("blocksize", 0)?);
    let Ok(shape) = x.shape().try_into() else { refuse!("its input is {x}, but needs four axes") };
    onnx::shape(&[block, block])?;
    Ok((shape, block))
}

fn depth_to_space<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, ([batch, channels, height, width], block)) = (call.x()?, image(call)?);
    let depth = channels / (block * block);
    let blocks = match call.text("mode", "DCR") {
        "DCR" => x.reshape_axes(1..2, &[block, block, depth]).permute(&[0, 3, 4, 1, 5, 2]),
        "CRD" => x.reshape_axes(1..2, &[depth, block, block]).permute(&[0, 1, 4, 2, 5, 3]),
        other => refuse!("there is no mode {other:?}"),
    };
    Ok(blocks.reshape(&[batch, depth, height * block, width * block]))
}

fn space_to_depth<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let ([batch, channels, height, width], block) = image(call)?;
    let blocks = call.x()?.reshape_axes(2..4, &[height / block, block, width / block, block]);
    Ok(blocks.permute(&[0, 3, 5, 1, 2, 4]).reshape(&[
        batch,
        channels * block * block,
        height / block,
        width / block,
    ]))
}
