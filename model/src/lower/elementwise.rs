//! Operators that work on each element alone.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use hcq::DType;

use super::call::{Call, Lower, Lowered, refuse, require};
use crate::graph::{Op, Tensor};

pub const OPERATORS: &[(&str, Lower)] = &[
    ("Identity", |c| c.x()),
    ("org.tinygrad.Contiguous", |c| c.x()),
    ("Dropout", dropout),
    ("Cast", |c| Ok(c.x()?.cast(crate::onnx::dtype(c.int("to", 0))?))),
    ("CastLike", |c| Ok(c.x()?.cast(c.input(1)?.dtype()))),
    ("QuantizeLinear", quantize),
    ("DequantizeLinear", dequantize),
    // Arithmetic
    ("Add", |c| combine(c, Op::Add)),
    ("Sub", |c| combine(c, Op::Sub)),
    ("Mul", |c| combine(c, Op::Mul)),
    ("Div", |c| combine(c, Op::Div)),
    ("Sum", |c| combine(c, Op::Add)),
    ("Min", |c| combine(c, Op::Min)),
    ("Max", |c| combine(c, Op::Max)),
    ("Mean", |c| Ok(combine(c, Op::Add)? / c.inputs.len() as i64)),
    ("Mod", modulo),
    ("Pow", |c| Ok(c.x()?.pow(c.input(1)?))),
    ("Neg", |c| Ok(-c.x()?)),
    ("Abs", |c| Ok(c.x()?.abs())),
    ("Sign", |c| Ok(c.x()?.sign())),
    ("Clip", clip),
    ("Floor", |c| real(c, Tensor::floor)),
    ("Ceil", |c| real(c, |x| -(-x).floor())),
    ("Round", |c| real(c, |x| x.unary(Op::Round))),
    ("Reciprocal", |c| real(c, |x| x.filled(1) / x)),
    ("Sqrt", |c| real(c, Tensor::sqrt)),
    ("Exp", |c| real(c, Tensor::exp)),
    ("Log", |c| real(c, Tensor::ln)),
    ("Erf", |c| real(c, Tensor::erf)),
    ("Sin", |c| real(c, Tensor::sin)),
    ("Cos", |c| real(c, Tensor::cos)),
    ("Tan", |c| real(c, |x| x.sin() / x.cos())),
    ("Asin", |c| real(c, Tensor::asin)),
    ("Acos", |c| real(c, Tensor::acos)),
    ("Atan", |c| real(c, Tensor::atan)),
    ("Sinh", |c| real(c, Tensor::sinh)),
    ("Cosh", |c| real(c, Tensor::cosh)),
    ("Tanh", |c| real(c, Tensor::tanh)),
    ("Asinh", |c| real(c, Tensor::asinh)),
    ("Acosh", |c| real(c, Tensor::acosh)),
    ("Atanh", |c| real(c, Tensor::atanh)),
    // Activations
    ("Relu", |c| Ok(c.x()?.relu())),
    ("LeakyRelu", |c| real(c, |x| x.less(0).select(x * c.float("alpha", 0.01), x))),
    ("PRelu", |c| Ok(c.x()?.less(0).select(c.x()? * c.input(1)?, c.x()?))),
    ("ThresholdedRelu", |c| real(c, |x| x.greater(c.float("alpha", 1.0)).select(x, 0))),
    ("Elu", |c| real(c, |x| elu(x, c.float("alpha", 1.0)))),
    ("Selu", |c| real(c, |x| elu(x, c.float("alpha", 1.673_263_2)) * c.float("gamma", 1.050_701))),
    ("Celu", |c| real(c, |x| celu(x, c.float("alpha", 1.0)))),
    ("Gelu", |c| real(c, |x| gelu(x, c.text("approximate", "none") == "tanh"))),
    ("Sigmoid", |c| real(c, Tensor::sigmoid)),
    ("HardSigmoid", |c| real(c, |x| (x * c.float("alpha", 0.2) + c.float("beta", 0.5)).clamp(0.0, 1.0))),
    ("Swish", |c| real(c, |x| x * (x * c.float("alpha", 1.0)).sigmoid())),
    ("HardSwish", |c| real(c, |x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0))),
    ("Mish", |c| real(c, |x| x * x.softplus().tanh())),
    ("Softplus", |c| real(c, Tensor::softplus)),
    ("Softsign", |c| real(c, |x| x / (x.abs() + 1))),
    ("Shrink", shrink),
    // Comparisons and logic
    ("Equal", |c| Ok(c.x()?.equal(c.input(1)?))),
    ("Less", |c| Ok(c.x()?.less(c.input(1)?))),
    ("Greater", |c| Ok(c.x()?.greater(c.input(1)?))),
    ("LessOrEqual", |c| Ok(c.x()?.less(c.input(1)?) | c.x()?.equal(c.input(1)?))),
    ("GreaterOrEqual", |c| Ok(c.x()?.greater(c.input(1)?) | c.x()?.equal(c.input(1)?))),
    ("IsNaN", |c| real(c, Tensor::is_nan)),
    ("IsInf", is_infinite),
    ("Where", |c| Ok(c.x()?.select(c.input(1)?, c.input(2)?))),
    ("Not", |c| Ok(!c.x()?)),
    ("And", |c| combine(c, Op::And)),
    ("Or", |c| combine(c, Op::Or)),
    ("Xor", |c| combine(c, Op::Xor)),
    ("BitwiseNot", |c| Ok(!c.x()?)),
    ("BitwiseAnd", |c| combine(c, Op::And)),
    ("BitwiseOr", |c| combine(c, Op::Or)),
    ("BitwiseXor", |c| combine(c, Op::Xor)),
    ("BitShift", shift),
];

fn combine<'g>(call: &Call<'g>, op: Op) -> Lowered<Tensor<'g>> {
    Ok(call.all()?[1..].iter().fold(call.x()?, |result, &next| result.binary(op, next)))
}

/// A function of floats.
fn real<'g>(call: &Call<'g>, function: impl FnOnce(Tensor<'g>) -> Tensor<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    require!(x.is_float(), "it takes floats, not {x}");
    Ok(function(x))
}

fn elu(x: Tensor<'_>, alpha: f32) -> Tensor<'_> {
    x.less(0).select(x.exp_minus_1() * alpha, x)
}

fn celu(x: Tensor<'_>, alpha: f32) -> Tensor<'_> {
    x.less(0).select((x / alpha).exp_minus_1() * alpha, x)
}

fn gelu(x: Tensor<'_>, approximate: bool) -> Tensor<'_> {
    if !approximate {
        return x * ((x * FRAC_1_SQRT_2).erf() * 0.5 + 0.5);
    }
    let gain = 2.0 * FRAC_2_PI.sqrt();
    x * (x * (x.square() * (0.044_715 * gain) + gain)).sigmoid()
}

fn shrink<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (x, bias, limit) = (call.x()?.cast(DType::F32), call.float("bias", 0.0), call.float("lambd", 0.5));
    Ok(x.less(-limit).select(x + bias, x.greater(limit).select(x - bias, 0)).cast(call.x()?.dtype()))
}

fn clip<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let mut x = call.x()?;
    let bound = |name, number| {
        let early = call.attribute(name).map(|bound| call.graph.splat(DType::F32, &[], bound.f));
        call.optional(number).or(early)
    };
    if let Some(low) = bound("min", 1) {
        x = (!x.less(low)).select(x, low);
    }
    Ok(bound("max", 2).map_or(x, |high| (!x.greater(high)).select(x, high)))
}

fn modulo<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let divisor = call.input(1)?;
    let rest = call.x()?.remainder(divisor);
    let opposed = !rest.equal(0) & (rest.less(0) ^ divisor.less(0));
    Ok(if call.flag("fmod") { rest } else { opposed.select(rest + divisor, rest) })
}

fn is_infinite<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let [above, below] = ["detect_positive", "detect_negative"].map(|name| call.int(name, 1) != 0);
    real(call, |x| (x.greater(f32::MAX) & above) | (x.less(f32::MIN) & below))
}

fn shift<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let x = call.x()?;
    require!(x.dtype() == DType::U8, "it takes unsigned integers, not {x}");
    let factor = x.filled(2).pow(call.input(1)?);
    match call.text("direction", "") {
        "LEFT" => Ok(x * factor),
        "RIGHT" => Ok(x / factor),
        other => refuse!("there is no direction {other:?}"),
    }
}

fn dropout<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let training = call.scalar(2)?.is_some_and(|training| training.int() != 0);
    let drops = training && call.scalar(1)?.is_none_or(|ratio| ratio.float() != 0.0);
    require!(!drops, "training mode is not supported");
    let x = call.x()?;
    call.also(call.graph.splat(if call.opset() < 10 { x.dtype() } else { DType::Bool }, &x.shape(), true));
    Ok(x)
}

/// A scale or a zero point, which may be one number, one for each position along an axis, or one for each block.
fn spread<'g>(call: &Call<'g>, parameter: Tensor<'g>) -> Lowered<Tensor<'g>> {
    if parameter.count() == 1 {
        return Ok(parameter.reshape(&[]));
    }
    let (shape, axis) = (call.x()?.shape(), call.axis(1)?);
    if call.int("block_size", 0) == 0 {
        return Ok(parameter.along(axis, shape.len()).broadcast(&shape));
    }
    require!(parameter.rank() == shape.len(), "{parameter} does not hold blocks of {shape:?}");
    let (block, blocks) = (call.positive("block_size", 0)?, parameter.shape()[axis]);
    let repeated = parameter.repeat(axis + 1, block).reshape_axes(axis..axis + 2, &[blocks * block]);
    Ok(repeated.slice(axis, 0, shape[axis]).broadcast(&shape))
}

fn quantize<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let dtype = call.optional(2).map_or(call.dtype("output_dtype", DType::U8)?, Tensor::dtype);
    require!(matches!(dtype, DType::U8 | DType::I8), "quantizing to {dtype} is not supported");
    let mut steps = (call.x()?.cast(DType::F32) / spread(call, call.input(1)?)?).unary(Op::Round);
    if let Some(zero) = call.optional(2) {
        steps = steps + spread(call, zero)?.cast(DType::F32);
    }
    Ok(steps.clamp(Op::Max.identity(dtype).float(), Op::Min.identity(dtype).float()).cast(dtype))
}

fn dequantize<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (mut steps, scale) = (call.x()?.cast(DType::F32), call.input(1)?);
    if let Some(zero) = call.optional(2) {
        steps = steps - spread(call, zero)?.cast(DType::F32);
    }
    Ok((steps * spread(call, scale)?).cast(call.dtype("output_dtype", scale.dtype())?))
}
