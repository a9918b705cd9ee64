//! Floating-point operations and conversions, of both units. Only RDNA4's scalar unit has them.

use std::f64::consts::TAU;

use super::{SOP1, SOP2, Table, VOP1, VOP2, VOP3, VOP3P};
use crate::rdna::matrix;
use crate::rdna::numeric::{self, Float, Half, flush, fraction, frexp, ldexp, max, median, min, pack};
use crate::rdna::operation::{Form, Halves, Operation, Part, fast, multiply_add, op};

pub fn fill(table: &mut Table) {
    single(table);
    half(table);
    double(table);
    rounding(table);
    transcendental(table);
    conversions(table);
    products(table);
    order_of_three::<f32>(
        table,
        "f32",
        table.generation.pick([537, 540, 543, 606, 607], [553, 554, 561, 617, 616]),
    );
    order_of_three::<Half>(
        table,
        "f16",
        table.generation.pick([585, 588, 591, 608, 609], [555, 556, 562, 619, 618]),
    );
    if table.is_rdna4() {
        scalar(table);
    }
    let [min, max] = table.generation.pick([15, 16], [21, 22]);
    for (number, single) in
        [(0, 43), (1, 45), (2, 44), (3, 8), (4, 3), (5, 4), (6, 5), (7, 7), (10, max), (11, min)]
    {
        table.dual(number, VOP2 + single);
    }
}

fn single(t: &mut Table) {
    t.add(VOP2 + 3, "v_add_f32", fast(|a: f32, b: f32| a + b));
    t.add(VOP2 + 4, "v_sub_f32", fast(|a: f32, b: f32| a - b));
    t.add(VOP2 + 5, "v_subrev_f32", fast(|a: f32, b: f32| b - a));
    t.add(
        VOP2 + 7,
        "v_mul_dx9_zero_f32",
        op(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
    );
    t.add(VOP2 + 8, "v_mul_f32", fast(|a: f32, b: f32| a * b));
    t.moved(VOP2 + 15, VOP2 + 21, "v_min[_num]_f32", fast(min::<f32>));
    t.moved(VOP2 + 16, VOP2 + 22, "v_max[_num]_f32", fast(max::<f32>));
    fused_forms(t, [VOP2 + 43, VOP2 + 44, VOP2 + 45], "v", "f32", multiply_add());
    t.add(VOP3 + 531, "v_fma_f32", multiply_add());
    t.add(VOP1 + 32, "v_fract_f32", op(fraction::<f32>));
    t.add(VOP1 + 63, "v_frexp_exp_i32_f32", fast(|a: f32| frexp(a).1));
    t.add(VOP1 + 64, "v_frexp_mant_f32", fast(|a: f32| frexp(a).0));
    t.add(VOP3 + 796, "v_ldexp_f32", fast(ldexp::<f32>));
    t.add(VOP3 + 764, "v_div_scale_f32", op(numeric::divide_scale::<f32>));
    t.add(VOP3 + 567, "v_div_fmas_f32", op(|a, b, c, vcc| numeric::divide_fused(a, b, c, vcc, f32::mul_add)));
    t.add(VOP3 + 551, "v_div_fixup_f32", op(numeric::divide_fixup::<f32>));
}

/// The three short encodings of a multiply-add, which has one source too many for them.
fn fused_forms(t: &mut Table, keys: [u32; 3], unit: &str, suffix: &str, operation: Operation) {
    let forms = [("fmac", Form::Accumulate), ("fmamk", Form::Literal(1)), ("fmaak", Form::Literal(2))];
    for (key, (name, form)) in keys.into_iter().zip(forms) {
        t.add(key, &format!("{unit}_{name}_{suffix}"), operation.form(form));
    }
}

#[inline(always)]
fn multiply_add_halves(a: Half, b: Half, c: Half) -> Half {
    Half::narrow(a.widen() * b.widen() + c.widen())
}

fn half(t: &mut Table) {
    let add = fast(|Half(a), Half(b)| Half(a + b));
    let multiply = fast(|Half(a), Half(b)| Half(a * b));
    let fused = fast(multiply_add_halves);
    let (min, max) = (op(min::<Half>), fast(|Half(a), Half(b)| Half(max(a, b))));
    t.add(VOP2 + 50, "v_add_f16", add);
    t.add(VOP2 + 51, "v_sub_f16", op(|Half(a), Half(b)| Half(a - b)));
    t.add(VOP2 + 52, "v_subrev_f16", op(|Half(a), Half(b)| Half(b - a)));
    t.add(VOP2 + 53, "v_mul_f16", multiply);
    t.moved(VOP2 + 58, VOP2 + 48, "v_min[_num]_f16", min);
    t.moved(VOP2 + 57, VOP2 + 49, "v_max[_num]_f16", max);
    fused_forms(t, [VOP2 + 54, VOP2 + 55, VOP2 + 56], "v", "f16", fused);
    t.add(VOP3 + 584, "v_fma_f16", fused);
    t.add(VOP3P + 14, "v_pk_fma_f16", fused.form(Form::Packed));
    t.add(VOP3P + 15, "v_pk_add_f16", add.form(Form::Packed));
    t.add(VOP3P + 16, "v_pk_mul_f16", multiply.form(Form::Packed));
    t.moved(VOP3P + 17, VOP3P + 27, "v_pk_min[_num]_f16", min.form(Form::Packed));
    t.moved(VOP3P + 18, VOP3P + 28, "v_pk_max[_num]_f16", max.form(Form::Packed));
    t.add(VOP1 + 89, "v_frexp_mant_f16", op(|a: Half| frexp(a).0));
    t.add(VOP1 + 90, "v_frexp_exp_i16_f16", op(|a: Half| frexp(a).1 as i16));
    t.add(VOP1 + 95, "v_fract_f16", op(fraction::<Half>));
    t.add(VOP2 + 59, "v_ldexp_f16", op(|a: Half, exponent: i16| ldexp(a, exponent.into())));
    t.add(VOP3 + 596, "v_div_fixup_f16", op(numeric::divide_fixup::<Half>));
    t.add(VOP3 + 785, "v_pack_b32_f16", op(|low: Half, high: Half| pack(low.to_bits(), high.to_bits())));
}

fn double(t: &mut Table) {
    t.moved(VOP3 + 807, VOP2 + 2, "v_add_f64", op(|a: f64, b: f64| a + b));
    t.moved(VOP3 + 808, VOP2 + 6, "v_mul_f64", op(|a: f64, b: f64| a * b));
    t.moved(VOP3 + 809, VOP2 + 13, "v_min[_num]_f64", op(min::<f64>));
    t.moved(VOP3 + 810, VOP2 + 14, "v_max[_num]_f64", op(max::<f64>));
    t.add(VOP3 + 532, "v_fma_f64", op(f64::mul_add));
    t.add(VOP1 + 47, "v_rcp_f64", op(f64::recip));
    t.add(VOP1 + 49, "v_rsq_f64", op(|a: f64| a.sqrt().recip()));
    t.add(VOP1 + 52, "v_sqrt_f64", op(f64::sqrt));
    t.add(VOP1 + 60, "v_frexp_exp_i32_f64", op(|a: f64| frexp(a).1));
    t.add(VOP1 + 61, "v_frexp_mant_f64", op(|a: f64| frexp(a).0));
    t.add(VOP1 + 62, "v_fract_f64", op(fraction::<f64>));
    t.add(VOP3 + 811, "v_ldexp_f64", op(ldexp::<f64>));
    t.add(VOP3 + 765, "v_div_scale_f64", op(numeric::divide_scale::<f64>));
    t.add(VOP3 + 568, "v_div_fmas_f64", op(|a, b, c, vcc| numeric::divide_fused(a, b, c, vcc, f64::mul_add)));
    t.add(VOP3 + 552, "v_div_fixup_f64", op(numeric::divide_fixup::<f64>));
}

/// An operation on floats of any width, from a function on the widest.
fn widened<F: Float>(function: fn(f64) -> f64) -> Operation {
    op(move |a: F| F::narrow(function(a.widen())))
}

fn rounding(t: &mut Table) {
    let modes = [
        ("trunc", [33, 93, 23, 98], fast(f32::trunc), f64::trunc as fn(f64) -> f64),
        ("ceil", [34, 92, 24, 96], op(f32::ceil), f64::ceil),
        ("rndne", [35, 94, 25, 99], fast(f32::round_ties_even), f64::round_ties_even),
        ("floor", [36, 91, 26, 97], fast(f32::floor), f64::floor),
    ];
    for (name, [single, half, double, scalar], operation, function) in modes {
        t.add(VOP1 + single, &format!("v_{name}_f32"), operation);
        t.add(VOP1 + half, &format!("v_{name}_f16"), widened::<Half>(function));
        t.add(VOP1 + double, &format!("v_{name}_f64"), widened::<f64>(function));
        if t.is_rdna4() {
            t.add(SOP1 + scalar, &format!("s_{name}_f32"), widened::<f32>(function));
            t.add(SOP1 + scalar + 11, &format!("s_{name}_f16"), widened::<Half>(function));
        }
    }
}

/// These are as exact as the host's. The hardware's may be a unit in the last place off.
fn transcendental(t: &mut Table) {
    let reciprocal = fast(|a| flush(flush(a).recip()));
    let functions = [
        ("exp", [37, 88, 640], f32::exp2 as fn(f32) -> f32),
        ("log", [39, 87, 642], f32::log2),
        ("rcp", [42, 84, 644], f32::recip),
        ("rsq", [46, 86, 646], |a| f64::from(a).sqrt().recip() as f32),
        ("sqrt", [51, 85, 648], f32::sqrt),
    ];
    for (name, [single, half, uniform], function) in functions {
        let of_single = || op(move |a| flush(function(flush(a))));
        let of_half = op(move |Half(a)| Half(function(a)));
        t.add(VOP1 + single, &format!("v_{name}_f32"), if name == "rcp" { reciprocal } else { of_single() });
        t.add(VOP1 + half, &format!("v_{name}_f16"), of_half);
        if t.is_rdna4() {
            t.add(VOP3 + uniform, &format!("v_s_{name}_f32"), of_single().form(Form::Uniform));
            t.add(VOP3 + uniform + 1, &format!("v_s_{name}_f16"), of_half.form(Form::Uniform));
        }
    }
    t.add(VOP1 + 43, "v_rcp_iflag_f32", reciprocal);
    let (sine, cosine) = (|turns: f64| (turns.fract() * TAU).sin(), |turns: f64| (turns.fract() * TAU).cos());
    t.add(VOP1 + 53, "v_sin_f32", widened::<f32>(sine));
    t.add(VOP1 + 54, "v_cos_f32", widened::<f32>(cosine));
    t.add(VOP1 + 96, "v_sin_f16", widened::<Half>(sine));
    t.add(VOP1 + 97, "v_cos_f16", widened::<Half>(cosine));
}

fn pack_toward_zero(low: f32, high: f32) -> u32 {
    pack(Half::bits_toward_zero(low), Half::bits_toward_zero(high))
}

/// Like Rust's casts, conversions to integers saturate and make 0 of a NaN.
fn conversions(t: &mut Table) {
    t.add(VOP1 + 3, "v_cvt_i32_f64", op(|a: f64| a as i32));
    t.add(VOP1 + 4, "v_cvt_f64_i32", op(|a: i32| f64::from(a)));
    t.add(VOP1 + 5, "v_cvt_f32_i32", fast(|a: i32| a as f32));
    t.add(VOP1 + 6, "v_cvt_f32_u32", fast(|a: u32| a as f32));
    t.add(VOP1 + 7, "v_cvt_u32_f32", op(|a: f32| a as u32));
    t.add(VOP1 + 8, "v_cvt_i32_f32", op(|a: f32| a as i32));
    t.add(VOP1 + 10, "v_cvt_f16_f32", fast(Half));
    t.add(VOP1 + 11, "v_cvt_f32_f16", fast(|Half(a)| a));
    t.add(VOP1 + 12, "v_cvt_nearest_i32_f32", op(|a: f32| (a + 0.5).floor() as i32));
    t.add(VOP1 + 13, "v_cvt_floor_i32_f32", op(|a: f32| a.floor() as i32));
    t.add(VOP1 + 15, "v_cvt_f32_f64", op(|a: f64| a as f32));
    t.add(VOP1 + 16, "v_cvt_f64_f32", op(|a: f32| f64::from(a)));
    for byte in 0..4 {
        let function = move |a: u32| f32::from((a >> (8 * byte)) as u8);
        t.add(VOP1 + 17 + byte, &format!("v_cvt_f32_ubyte{byte}"), fast(function));
    }
    t.add(VOP1 + 21, "v_cvt_u32_f64", op(|a: f64| a as u32));
    t.add(VOP1 + 22, "v_cvt_f64_u32", op(|a: u32| f64::from(a)));
    t.add(VOP1 + 80, "v_cvt_f16_u16", op(|a: u16| Half(a.into())));
    t.add(VOP1 + 81, "v_cvt_f16_i16", op(|a: i16| Half(a.into())));
    t.add(VOP1 + 82, "v_cvt_u16_f16", op(|Half(a)| a as u16));
    t.add(VOP1 + 83, "v_cvt_i16_f16", op(|Half(a)| a as i16));
    t.add(VOP2 + 47, "v_cvt_pk_rtz_f16_f32", op(pack_toward_zero));
}

#[inline(always)]
fn dot(a: [f32; 2], b: [f32; 2], sum: f32) -> f32 {
    a[1].mul_add(b[1], a[0].mul_add(b[0], sum))
}

fn products(t: &mut Table) {
    let of_halves = fast(|a: Halves, b: Halves, sum| dot(a.unpack(), b.unpack(), sum));
    t.add(VOP3P + 19, "v_dot2_f32_f16", of_halves);
    if !t.is_rdna4() {
        t.add(VOP2 + 2, "v_dot2acc_f32_f16", of_halves.form(Form::Accumulate));
        t.dual(12, VOP2 + 2);
    }
    t.add(VOP3P + 32, "v_fma_mix_f32", multiply_add().form(Form::Mixed(None)));
    t.add(VOP3P + 33, "v_fma_mixlo_f16", multiply_add().form(Form::Mixed(Some(Part::Low))));
    t.add(VOP3P + 34, "v_fma_mixhi_f16", multiply_add().form(Form::Mixed(Some(Part::High))));
    for (number, (name, operation)) in (64..).zip(matrix::products(t.generation)) {
        t.add(VOP3P + number, &format!("v_wmma_{name}"), operation);
    }
}

fn order_of_three<F: Float>(t: &mut Table, suffix: &str, numbers: [u32; 5]) {
    let operations = [
        ("min3", op(|a: F, b: F, c: F| min(min(a, b), c))),
        ("max3", op(|a: F, b: F, c: F| max(max(a, b), c))),
        ("med3", op(median::<F>)),
        ("maxmin", op(|a: F, b: F, c: F| min(max(a, b), c))),
        ("minmax", op(|a: F, b: F, c: F| max(min(a, b), c))),
    ];
    for (number, (name, operation)) in numbers.into_iter().zip(operations) {
        t.add(VOP3 + number, &format!("v_{name}[_num]_{suffix}"), operation);
    }
}

fn scalar(t: &mut Table) {
    t.add(SOP1 + 100, "s_cvt_f32_i32", op(|a: i32| a as f32));
    t.add(SOP1 + 101, "s_cvt_f32_u32", op(|a: u32| a as f32));
    t.add(SOP1 + 102, "s_cvt_i32_f32", op(|a: f32| a as i32));
    t.add(SOP1 + 103, "s_cvt_u32_f32", op(|a: f32| a as u32));
    t.add(SOP1 + 104, "s_cvt_f16_f32", op(Half));
    t.add(SOP1 + 105, "s_cvt_f32_f16", op(|Half(a)| a));
    t.add(SOP1 + 106, "s_cvt_hi_f32_f16", op(|a: u32| Halves(a).unpack()[1]));
    t.add(SOP2 + 72, "s_cvt_pk_rtz_f16_f32", op(pack_toward_zero));
    scalar_arithmetic::<f32>(t, SOP2 + 64, "f32");
    scalar_arithmetic::<Half>(t, SOP2 + 73, "f16");
    fused_forms(t, [SOP2 + 71, SOP2 + 70, SOP2 + 69], "s", "f32", op(f32::mul_add));
    t.add(SOP2 + 78, "s_fmac_f16", op(multiply_add_halves).form(Form::Accumulate));
}

fn scalar_arithmetic<F: Float>(t: &mut Table, first: u32, suffix: &str) {
    let operations = [
        ("add", op(|a: F, b: F| F::narrow(a.widen() + b.widen()))),
        ("sub", op(|a: F, b: F| F::narrow(a.widen() - b.widen()))),
        ("min_num", op(min::<F>)),
        ("max_num", op(max::<F>)),
        ("mul", op(|a: F, b: F| F::narrow(a.widen() * b.widen()))),
    ];
    for (key, (name, operation)) in (first..).zip(operations) {
        t.add(key, &format!("s_{name}_{suffix}"), operation);
    }
}
