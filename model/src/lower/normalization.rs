//! Normalisations and the softmax.

use hcq::DType;

use super::call::{Call, Lower, Lowered, axes, require};
use super::pooling::{norm, spatial_axes};
use super::reduction::position_of;
use crate::graph::{Coordinate, Op, Tensor, count};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("BatchNormalization", batch),
    ("LayerNormalization", layer),
    ("RMSNormalization", root_mean_square),
    ("InstanceNormalization", |c| per_channel(c, standardize(c.x()?, &spatial_axes(c)?, epsilon(c)).0)),
    ("GroupNormalization", group),
    ("MeanVarianceNormalization", mean_variance),
    ("LpNormalization", unit_length),
    ("LRN", local_response),
    ("Softmax", |c| along_axis(c, softmax)),
    ("LogSoftmax", |c| along_axis(c, |x, axis| shifted(x, axis, |x| x - x.exp().sum(&[axis]).ln()))),
    ("Hardmax", |c| along_axis(c, hardmax)),
];

fn epsilon(call: &Call) -> f32 {
    call.float("epsilon", 1e-5)
}

/// The tensor with mean 0 and variance 1 over some axes, its mean, and the inverse of its deviation.
fn standardize<'g>(x: Tensor<'g>, axes: &[usize], epsilon: f32) -> (Tensor<'g>, Tensor<'g>, Tensor<'g>) {
    let mean = x.mean(axes);
    // Each use subtracts anew, so that rows too long for one kernel do not store the difference.
    let gain = ((x - mean).square().mean(axes) + epsilon).sqrt().reciprocal();
    ((x - mean) * gain, mean, gain)
}

/// Applies the scale and the bias of each channel.
fn per_channel<'g>(call: &Call<'g>, x: Tensor<'g>) -> Lowered<Tensor<'g>> {
    let [scale, bias] =
        [call.input(1)?, call.input(2)?].map(|values| values.along(1, x.rank()).broadcast(&x.shape()));
    Ok(x * scale + bias)
}

fn batch<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    require!(!call.flag("training_mode") && !call.wants_more(), "training mode is not supported");
    require!(call.int("spatial", 1) == 1, "statistics for each position are not supported");
    let x = call.ranked(0, 2)?;
    let channels = [x.shape()[1]];
    let input = |number| call.input(number).map(|values| values.reshape(&channels).cast(DType::F32));
    let gain = input(1)? / (input(4)? + epsilon(call)).sqrt();
    let shift = input(2)? - input(3)? * gain;
    let foldable =
        call.after.clone().filter(|convolution| convolution.weights.is_constant() && gain.is_constant());
    let Some(mut convolution) = foldable else {
        return Ok(x * gain.along(1, x.rank()) + shift.along(1, x.rank()));
    };
    convolution.weights = convolution.weights * gain.along(0, x.rank());
    convolution.bias = Some(convolution.bias.map_or(shift, |bias| shift + bias.reshape(&channels) * gain));
    Ok(convolution.result())
}

fn trailing_axes(call: &Call) -> Lowered<Vec<usize>> {
    Ok((call.axis(-1)?..call.x()?.rank()).collect())
}

fn layer<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (standard, mean, gain) = standardize(call.x()?, &trailing_axes(call)?, epsilon(call));
    call.also(mean.cast(DType::F32));
    call.also(gain.cast(DType::F32));
    let scaled = standard * call.input(1)?;
    Ok(call.optional(2).map_or(scaled, |bias| scaled + bias))
}

fn root_mean_square<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    Ok(call.input(1)? * (x * (x.square().mean(&trailing_axes(call)?) + epsilon(call)).sqrt().reciprocal()))
}

fn group<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, groups) = (call.ranked(0, 2)?, call.positive("num_groups", 0)?);
    let grouped = x.reshape_axes(1..2, &[groups, x.shape()[1] / groups]);
    let standard = standardize(grouped, &Vec::from_iter(2..grouped.rank()), epsilon(call)).0;
    // The first version of the operator has a scale for each group.
    if call.input(1)?.count() == groups {
        return Ok(per_channel(call, standard)?.reshape(&x.shape()));
    }
    per_channel(call, standard.reshape(&x.shape()))
}

fn mean_variance<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    let axes = axes(call.ints("axes").or(Some(vec![0, 2, 3])), x.rank())?;
    let centered = x - x.mean(&axes);
    Ok(centered / (centered.square().mean(&axes).sqrt() + 1e-9))
}

fn unit_length<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let axis = call.axis(-1)?;
    // A zero vector gives NaN, as ONNX's own test demands, although onnxruntime gives zero.
    Ok(call.x()? / norm(call, |x| x.sum(&[axis]))?)
}

fn local_response<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, size) = (call.ranked(0, 2)?, call.positive("size", 0)?);
    let (shape, rank) = (x.shape(), x.rank());
    let mut axes: Vec<_> = (0..rank).map(Coordinate::of).collect();
    axes[1] = Coordinate { offset: -((size as i64 - 1) / 2), terms: vec![(1, 1), (rank, 1)] };
    let energy = x.affine(&[&shape[..], &[size]].concat(), axes, 0).square().mean(&[rank]).reshape(&shape);
    let exponent = call.graph.splat(DType::F32, &[], call.float("beta", 0.75));
    Ok(x / (energy * call.float("alpha", 1e-4) + call.float("bias", 1.0)).pow(exponent))
}

/// Before opset 13, these operators work on all the axes from the given one on, as if they were one.
fn along_axis<'g>(call: &Call<'g>, function: fn(Tensor<'g>, usize) -> Tensor<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    if call.opset() >= 13 {
        return Ok(function(x, call.axis(-1)?));
    }
    let (axis, shape) = (call.axis(1)?, x.shape());
    Ok(function(x.reshape_axes(axis..shape.len(), &[count(&shape[axis..])]), axis).reshape(&shape))
}

/// Applies a function that ignores a common offset, with the largest element at zero so that nothing overflows.
fn shifted<'g>(x: Tensor<'g>, axis: usize, function: impl FnOnce(Tensor<'g>) -> Tensor<'g>) -> Tensor<'g> {
    function(x - x.reduce(Op::Max, &[axis]))
}

pub fn softmax(x: Tensor<'_>, axis: usize) -> Tensor<'_> {
    let powers = shifted(x, axis, Tensor::exp);
    powers * powers.sum(&[axis]).reciprocal()
}

fn hardmax(x: Tensor<'_>, axis: usize) -> Tensor<'_> {
    position_of(x, Op::Max, axis, false).equal(x.graph.coordinates(&x.shape(), axis)).cast(x.dtype())
}
