//! Resizing, as tables of which elements each result takes, and with what weights.

use hcq::DType;

use super::call::{Call, Lower, Lowered, axes, refuse, require};
use crate::graph::{Scalar, Tensor};
use crate::onnx;

pub const OPERATORS: &[(&str, Lower)] = &[("Resize", resize), ("Upsample", resize)];

/// The longest axis that is resized, which bounds the tables.
const MAX_LENGTH: usize = 1 << 22;

/// How one axis changes.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that is wanted, in fractions of it.
    region: (f32, f32),
}

fn is_early(call: &Call) -> bool {
    call.opset() < 11 || call.node.op_type == "Upsample"
}

fn stretches(call: &Call) -> Lowered<Vec<Stretch>> {
    let shape = call.x()?.shape();
    let axes = axes(call.ints("axes"), shape.len())?;
    let floats = |number| {
        Lowered::Ok(call.known(number)?.map_or(vec![], |data| data.iter().map(Scalar::float).collect()))
    };
    let listed = call.attribute("scales").map(|scales| Ok(scales.floats.clone()));
    let mut scales = listed.unwrap_or_else(|| floats(if is_early(call) { 1 } else { 2 }))?;
    let mut sizes = onnx::shape(&call.list("sizes", 3)?.unwrap_or_default())?;
    let from = || axes.iter().map(|&axis| shape[axis] as f32);
    if sizes.is_empty() {
        sizes = from().zip(&scales).map(|(from, scale)| (from * scale) as usize).collect();
    } else {
        scales = from().zip(&sizes).map(|(from, &to)| to as f32 / from).collect();
        let common = match call.text("keep_aspect_ratio_policy", "stretch") {
            "stretch" => None,
            "not_larger" => scales.iter().copied().reduce(f32::min),
            "not_smaller" => scales.iter().copied().reduce(f32::max),
            other => refuse!("there is no keep_aspect_ratio_policy {other:?}"),
        };
        if let Some(common) = common {
            scales.fill(common);
            sizes = from().map(|from| (from * common).round() as usize).collect();
        }
    }
    let valid = scales.len() == axes.len() && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite());
    require!(valid, "it cannot resize {shape:?} by {scales:?}");
    require!(
        sizes.iter().chain(&shape).all(|&length| length <= MAX_LENGTH),
        "an axis is past the limit of {MAX_LENGTH}"
    );
    let region = if crops(call) { floats(1)? } else { [0.0, 1.0].map(|end| vec![end; axes.len()]).concat() };
    require!(region.len() == 2 * axes.len(), "its region {region:?} is not for {} axes", axes.len());
    let stretch = |(at, &axis): (usize, &usize)| Stretch {
        axis,
        from: shape[axis],
        to: sizes[at],
        scale: scales[at],
        region: (region[at], region[axes.len() + at]),
    };
    Ok(axes
        .iter()
        .enumerate()
        .map(stretch)
        .filter(|axis| axis.scale != 1.0 || axis.region != (0.0, 1.0))
        .collect())
}

fn crops(call: &Call) -> bool {
    call.text("coordinate_transformation_mode", "") == "tf_crop_and_resize"
}

impl Stretch {
    /// Where each result lies in the input.
    fn sources(&self, call: &Call) -> Lowered<Vec<f32>> {
        let (from, to, scale, (start, end)) = (self.from as f32, self.to as f32, self.scale, self.region);
        let exact = if (from * scale - to).abs() < 1e-3 { to } else { from * scale };
        let mode = call
            .text("coordinate_transformation_mode", if is_early(call) { "asymmetric" } else { "half_pixel" });
        let source = |at: f32| {
            Ok(match mode {
                "pytorch_half_pixel" | "align_corners" if self.to == 1 => 0.0,
                "half_pixel" | "pytorch_half_pixel" => (at + 0.5) / scale - 0.5,
                "half_pixel_symmetric" => from / 2.0 * (1.0 - to / exact) + (at + 0.5) / scale - 0.5,
                "tf_half_pixel_for_nn" => (at + 0.5) / scale,
                "asymmetric" => at / scale,
                "align_corners" => at * (from - 1.0) / (exact - 1.0),
                "tf_crop_and_resize" if self.to == 1 => (start + end) / 2.0 * (from - 1.0),
                "tf_crop_and_resize" => {
                    start * (from - 1.0) + at * (end - start) * (from - 1.0) / (exact - 1.0)
                }
                other => refuse!("there is no coordinate_transformation_mode {other:?}"),
            })
        };
        (0..self.to).map(|at| source(at as f32)).collect()
    }

    fn clamp(&self, position: f32) -> i64 {
        (position as i64).clamp(0, (self.from as i64 - 1).max(0))
    }

    fn nearest(&self, call: &Call) -> Lowered<Vec<i64>> {
        let early = if self.scale < 1.0 { "ceil" } else { "floor" };
        let round: fn(f32) -> f32 =
            match call.text("nearest_mode", if is_early(call) { early } else { "round_prefer_floor" }) {
                "round_prefer_floor" => |x| (x - 0.5).ceil(),
                "round_prefer_ceil" => |x| (x + 0.5).floor(),
                "floor" => f32::floor,
                "ceil" => f32::ceil,
                other => refuse!("there is no nearest_mode {other:?}"),
            };
        Ok(self.sources(call)?.into_iter().map(|source| self.clamp(round(source))).collect())
    }

    /// Blends along the axis with a filter that is zero beyond `radius`.
    fn blend<'g>(
        &self,
        call: &Call<'g>,
        x: Tensor<'g>,
        radius: f32,
        filter: impl Fn(f32) -> f32,
    ) -> Lowered<Tensor<'g>> {
        let narrowing = if call.flag("antialias") && self.to > 0 { self.scale.min(1.0) } else { 1.0 };
        let reach = (radius / narrowing).ceil() as i64;
        let (mut positions, mut weights) = (Vec::new(), Vec::new());
        for source in self.sources(call)? {
            let taps = (1 - reach..=reach).map(|tap| source.floor() + tap as f32);
            let counts = |tap: f32| !call.flag("exclude_outside") || (0.0..self.from as f32).contains(&tap);
            let weight =
                |tap: f32| if counts(tap) { filter(((tap - source) * narrowing).abs()) } else { 0.0 };
            let total: f32 = taps.clone().map(weight).sum();
            weights.extend(taps.clone().map(|tap| weight(tap) / total));
            positions.extend(taps.map(|tap| self.clamp(tap)));
        }
        let (table, axis) = ([self.to, 2 * reach as usize], self.axis);
        let taken = x.take(axis, call.graph.vector(DType::I32, positions).reshape(&table));
        let weights =
            call.graph.vector(DType::F32, weights).reshape(&table).place(&taken.shape(), &[axis, axis + 1]);
        Ok((taken * weights).sum(&[axis + 1]).at(axis + 1, 0))
    }
}

fn cubic(a: f32, x: f32) -> f32 {
    match x {
        ..=1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        ..2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
        _ => 0.0,
    }
}

fn resize<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (mut x, stretches, mode) = (call.x()?, stretches(call)?, call.text("mode", "nearest"));
    require!(x.is_float() || mode == "nearest", "blending {x} is not supported");
    let mut picks = vec![None; x.rank()];
    for stretch in &stretches {
        match mode {
            "nearest" => picks[stretch.axis] = Some(stretch.nearest(call)?),
            "linear" | "bilinear" => x = stretch.blend(call, x, 1.0, |x| (1.0 - x).max(0.0))?,
            "cubic" => x = stretch.blend(call, x, 2.0, |x| cubic(call.float("cubic_coeff_a", -0.75), x))?,
            other => refuse!("there is no mode {other:?}"),
        }
    }
    x = x.pick(&picks);
    for stretch in stretches.iter().filter(|_| crops(call)) {
        let outside =
            stretch.sources(call)?.into_iter().map(|at| !(0.0..=stretch.from as f32 - 1.0).contains(&at));
        let outside = call.graph.vector(DType::Bool, outside).along(stretch.axis, x.rank());
        x = x.unless(outside, call.float("extrapolation_value", 0.0));
    }
    Ok(x)
}
