//! Convolutions over any number of axes, as products of sliding windows and weights.

use super::call::{Call, Lower, Lowered, require};
use super::window::{Window, list};
use crate::graph::{Coordinate, Tensor, Tiling};

pub const OPERATORS: &[(&str, Lower)] = &[("Conv", convolution), ("ConvTranspose", transposed)];

/// A convolution before it is written out, so that a batch normalisation can still change its weights.
#[derive(Clone)]
pub struct Convolution<'g> {
    x: Tensor<'g>,
    /// By output channel, input channel of the group, and position in the window.
    pub weights: Tensor<'g>,
    pub bias: Option<Tensor<'g>>,
    groups: usize,
    windows: Vec<Window>,
}

impl<'g> Convolution<'g> {
    pub fn result(&self) -> Tensor<'g> {
        let spatial = self.windows.len();
        let shape =
            [&[self.x.shape()[0], self.weights.shape()[0]], &Window::lengths(&self.windows)[..]].concat();
        let taps = (0..spatial).map(|axis| Coordinate::of(2 + spatial + axis));
        let sums = convolve(
            self.x,
            self.weights,
            self.groups,
            &shape,
            2 + spatial,
            Window::coordinates(&self.windows, 2),
            taps,
        );
        add_bias(sums, self.bias)
    }
}

/// Sums over the axes of `shape` from `kept` on, and over the channels of a group. `shape` starts with the batch
/// and the output channels; `places` and `taps` give the spatial coordinates of `x` and `weights` in it.
fn convolve<'g>(
    x: Tensor<'g>,
    weights: Tensor<'g>,
    groups: usize,
    shape: &[usize],
    kept: usize,
    places: impl Iterator<Item = Coordinate>,
    taps: impl Iterator<Item = Coordinate>,
) -> Tensor<'g> {
    x.prefer_inner(1);
    let (depth, channel) = (weights.shape()[1], shape.len());
    let shape = [shape, &[depth]].concat();
    let weights =
        weights.affine(&shape, [1, channel].map(Coordinate::of).into_iter().chain(taps).collect(), 0);

    // With the output channels split by group, the channel that each reads is a linear function too.
    let grouped = [&[shape[0], groups, shape[1] / groups], &shape[2..]].concat();
    let source = Coordinate { offset: 0, terms: vec![(1, depth as i64), (channel + 1, 1)] };
    let places: Vec<_> = places.collect();
    let rows = places.last().map(|place| place.terms[0].0);
    let shifted = places.into_iter().map(|mut place| {
        place.terms.iter_mut().for_each(|term| term.0 += 1);
        place
    });
    let windows = x.affine(&grouped, [Coordinate::of(0), source].into_iter().chain(shifted).collect(), 0);
    windows.reshape(&shape).contract(weights, kept, Tiling { rows, columns: 1 })
}

fn add_bias<'g>(sums: Tensor<'g>, bias: Option<Tensor<'g>>) -> Tensor<'g> {
    bias.map_or(sums, |bias| sums + bias.reshape(&sums.shape()[1..2]).along(1, sums.rank()))
}

fn convolution<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, weights, groups) = (call.ranked(0, 3)?, call.ranked(1, 3)?, call.positive("group", 1)?);
    let (shape, filter) = (x.shape(), weights.shape());
    let fits = shape[1] == filter[1] * groups && filter[0].is_multiple_of(groups);
    require!(fits, "the weights {weights} do not suit {x} in {groups} group(s)");
    let windows = Window::sliding(call, &shape[2..], &filter[2..])?;
    let convolution = Convolution { x, weights, bias: call.optional(2), groups, windows };
    Ok(call.convolution.borrow_mut().insert(convolution).result())
}

/// Output position `block * stride + phase` sums `x[block - tap] * weights[tap * stride + phase]`, so no work
/// goes to the zeros between the inputs.
fn transposed<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, mut weights, groups) = (call.ranked(0, 3)?, call.ranked(1, 3)?, call.positive("group", 1)?);
    let (input, filter) = (x.shape(), weights.shape());
    let fits = input[1] == filter[0] && filter[0].is_multiple_of(groups);
    require!(fits, "the weights {weights} do not suit {x} in {groups} group(s)");
    let windows = transposed_windows(call, &input[2..], &filter[2..])?;
    let (spatial, channels) = (windows.len(), groups * filter[1]);

    let order: Vec<_> = [0, 2, 1].into_iter().chain(3..spatial + 3).collect();
    weights = weights
        .reshape_axes(0..1, &[groups, filter[0] / groups])
        .permute(&order)
        .reshape_axes(0..2, &[channels]);
    let (mut shape, mut tap_counts, mut places, mut taps) =
        (vec![input[0], channels], vec![], vec![], vec![]);
    for (number, window) in windows.iter().enumerate() {
        let (axis, block, tap) = (2 + number, 2 + 2 * number, 2 + 2 * spatial + number);
        let spaced =
            weights.reshape_axes(axis + 1..axis + 1, &[1]).stride(axis + 1, 0, window.dilation, 1, 0);
        weights = spaced.reshape_axes(axis..axis + 2, &[window.size * window.dilation]);
        let count = (window.span() as usize).div_ceil(window.stride);
        shape.extend([window.input + count - 1, window.stride]);
        tap_counts.push(count);
        places.push(Coordinate { offset: 0, terms: vec![(block, 1), (tap, -1)] });
        taps.push(Coordinate { offset: 0, terms: vec![(block + 1, 1), (tap, window.stride as i64)] });
    }
    let space = [&shape[..], &tap_counts].concat();
    let mut sums = convolve(x, weights, groups, &space, shape.len(), places.into_iter(), taps.into_iter());
    for (axis, lengths) in (2..).zip(shape[2..].chunks(2)) {
        sums = sums.reshape_axes(axis..axis + 2, &[lengths[0] * lengths[1]]);
    }
    for (axis, window) in (2..).zip(&windows) {
        sums = sums.stride(axis, window.before, window.output, 1, 0);
    }
    Ok(add_bias(sums, call.optional(2)))
}

fn transposed_windows(call: &Call, input: &[usize], sizes: &[usize]) -> Lowered<Vec<Window>> {
    let mut windows = Window::read(call, input, sizes)?;
    let extra = list(call, "output_padding", input.len(), 0)?;
    let wanted = call.ints("output_shape").map(|shape| crate::onnx::shape(&shape)).transpose()?;
    require!(wanted.as_ref().is_none_or(|shape| shape.len() >= input.len()), "its output_shape is too short");
    for (axis, window) in windows.iter_mut().enumerate() {
        let full = (window.input as i64 - 1) * window.stride as i64 + window.span() + extra[axis] as i64;
        let wanted = wanted.as_ref().map(|shape| shape[shape.len() - input.len() + axis] as i64);
        let total = (full - wanted.unwrap_or((window.input * window.stride) as i64)).max(0);
        if !window.pad_automatically(call, total)? && wanted.is_some() {
            window.before = total - total / 2;
        }
        let output = wanted.unwrap_or(full - window.before - window.after);
        window.output = crate::onnx::shape(&[output])?[0];
    }
    Ok(windows)
}
