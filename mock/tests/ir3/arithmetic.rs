//! Each operation as Mesa compiles it, against the same operation in Rust.

use half::f16;
use hcq_test_support::Outcome;

use crate::mesa::{buffer, compile, launch};

/// NIR that makes `%r` from `%a`, `%b` and `%c`, and what it should be.
type Case<T> = (&'static str, fn(T, T, T) -> T);

const THREADS: usize = 96;

/// Runs all cases in one kernel, and gives each one's results.
fn evaluate<T>(cases: &[Case<T>], operands: &[[u32; 4]]) -> Outcome<Vec<Vec<u32>>> {
    let mut source = format!(
        "kernel cases {THREADS} 1 1\npointer %results\npointer %in\n%id = local_id\n%i = imul %id.x 4\n\
         %v = load 4x32 %in %i\n%a = mov %v.x\n%b = mov %v.y\n%c = mov %v.z\n"
    );
    for (index, (text, _)) in cases.iter().enumerate() {
        let text = format!("{text}; %o = iadd %id.x {}; store %results %o %r;", index * THREADS);
        let words = text.split_inclusive([' ', ';']).map(|word| match word.split_at(word.len() - 1) {
            // Each case gets names of its own.
            (name @ ("%r" | "%o" | "%t" | "%u" | "%w"), end) => format!("{name}{index}{end}"),
            _ => word.to_owned(),
        });
        source += &words.collect::<String>().replace(';', "\n");
    }
    let arguments = [buffer(&vec![0u32; cases.len() * THREADS]), buffer(operands)];
    let results = launch::<u32>(&compile(&source)?, [1; 3], [THREADS as u32, 1, 1], &arguments).unwrap();
    Ok(results.chunks(THREADS).map(Vec::from).collect())
}

fn check<T: Copy + std::fmt::Debug>(
    cases: &[Case<T>],
    edges: &[u32],
    random: fn(&mut fastrand::Rng) -> u32,
    from_bits: fn(u32) -> T,
    same: fn(T, T) -> bool,
) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pick = || if rng.bool() { edges[rng.usize(..edges.len())] } else { random(&mut rng) };
    let operands: Vec<_> = (0..THREADS).map(|_| [pick(), pick(), pick(), 0]).collect();
    let mut wrong = Vec::new();
    for ((text, model), results) in cases.iter().zip(evaluate(cases, &operands)?) {
        wrong.extend(operands.iter().zip(results).find_map(|(operands, found)| {
            let ([a, b, c, _], found) = (operands.map(from_bits), from_bits(found));
            let wanted = model(a, b, c);
            (!same(found, wanted))
                .then(|| format!("`{text}` of {a:?}, {b:?}, {c:?} is {found:?}, not {wanted:?}"))
        }));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

pub fn integers() -> Outcome {
    let cases: &[Case<i32>] = &[
        ("%r = iadd %a %b", |a, b, _| a.wrapping_add(b)),
        ("%t = iadd %b %c; %r = iadd %t 77", |_, b, c| b.wrapping_add(c).wrapping_add(77)),
        ("%r = isub %a %b", |a, b, _| a.wrapping_sub(b)),
        ("%r = imul %a %b", |a, b, _| a.wrapping_mul(b)),
        ("%r = imul %a -70001", |a, _, _| a.wrapping_mul(-70001)),
        ("%t = imul24 %a %b; %r = iadd %t %c", |a, b, c| {
            (a << 8 >> 8).wrapping_mul(b << 8 >> 8).wrapping_add(c)
        }),
        ("%r = umul_high %a %b", |a, b, _| ((u64::from(a as u32) * u64::from(b as u32)) >> 32) as i32),
        ("%t = ior %b 1; %r = udiv %a %t", |a, b, _| (a as u32 / (b as u32 | 1)) as i32),
        ("%r = udiv %a 7", |a, _, _| (a as u32 / 7) as i32),
        ("%r = ineg %a", |a, _, _| a.wrapping_neg()),
        ("%r = iabs %a", |a, _, _| a.wrapping_abs()),
        ("%r = imin %a %b", |a, b, _| a.min(b)),
        ("%r = imax %a %b", |a, b, _| a.max(b)),
        ("%r = umin %a %b", |a, b, _| (a as u32).min(b as u32) as i32),
        ("%r = umax %a %b", |a, b, _| (a as u32).max(b as u32) as i32),
        ("%r = iadd_sat %a %b", |a, b, _| a.saturating_add(b)),
        ("%r = usub_sat %a %b", |a, b, _| (a as u32).saturating_sub(b as u32) as i32),
        ("%t = inot %b; %r = iand %a %t", |a, b, _| a & !b),
        ("%t = iand %a %c; %r = ior %t %b", |a, b, c| a & c | b),
        ("%r = ixor %a %b", |a, b, _| a ^ b),
        ("%r = ishl %a %b", |a, b, _| a.wrapping_shl(b as u32)),
        ("%r = ishr %a %b", |a, b, _| a.wrapping_shr(b as u32)),
        ("%r = ushr %a %b", |a, b, _| (a as u32).wrapping_shr(b as u32) as i32),
        ("%t = ishl %a 5; %r = iand %t %b", |a, b, _| a << 5 & b),
        ("%t = ishl %a 6; %r = ior %t %b", |a, b, _| a << 6 | b),
        ("%t = ushr %a 7; %r = iand %t %b", |a, b, _| (a as u32 >> 7) as i32 & b),
        ("%r = bitfield_reverse %a", |a, _, _| a.reverse_bits()),
        ("%r = bit_count %a", |a, _, _| a.count_ones() as i32),
        ("%r = ufind_msb %a", |a, _, _| 31 - a.leading_zeros() as i32),
        ("%r = ifind_msb %a", |a, _, _| 31 - (a ^ a >> 31).leading_zeros() as i32),
        ("%t = ilt %a %b; %r = bcsel %t %c %a", |a, b, c| if a < b { c } else { a }),
        ("%t = uge %a %b; %u = ine %a %c; %w = ixor %t %u; %r = b2i32 %w", |a, b, c| {
            ((a as u32 >= b as u32) ^ (a != c)).into()
        }),
        ("%t = i2i8 %a; %r = i2i32 %t", |a, _, _| (a as i8).into()),
        ("%t = u2u8 %a; %r = u2u32 %t", |a, _, _| (a as u8).into()),
        ("%t = i2i16 %a; %u = i2i16 %b; %w = imul %t %u; %r = i2i32 %w", |a, b, _| {
            (a as i16).wrapping_mul(b as i16).into()
        }),
        ("%t = i2i16 %a; %u = i2i16 %c; %w = imax %t %u; %r = u2u32 %w", |a, _, c| {
            ((a as i16).max(c as i16) as u16).into()
        }),
        ("%t = i2i16 %c; %w = ishr %t 3; %r = i2i32 %w", |_, _, c| (c as i16 >> 3).into()),
        ("%r = i2f32 %a", |a, _, _| (a as f32).to_bits() as i32),
        ("%r = u2f32 %a", |a, _, _| (a as u32 as f32).to_bits() as i32),
    ];
    let edges = [0, 1, 31, 32, 0xff, 0x8000, 0xffff, 0x100_0003, 0x7fff_ffff, 0x8000_0000, u32::MAX];
    check(cases, &edges, |rng| rng.u32(..), u32::cast_signed, |a, b| a == b)
}

fn half(value: f32) -> f32 {
    f16::from_f32(value).to_f32()
}

pub fn floats() -> Outcome {
    let cases: &[Case<f32>] = &[
        ("%r = fadd %a %b", |a, b, _| a + b),
        ("%r = fsub %a %b", |a, b, _| a - b),
        ("%t = fabs %a; %u = fneg %t; %r = fmul %u %b", |a, b, _| -a.abs() * b),
        ("%r = ffma %a %c %b", |a, b, c| a * c + b),
        ("%r = fmul %a 3.14159274", |a, _, _| a * std::f32::consts::PI),
        ("%r = fmin %a %b", |a, b, _| a.min(b)),
        ("%r = fmax %a %b", |a, b, _| a.max(b)),
        ("%t = fadd %a %c; %r = fsat %t", |a, _, c| if a + c > 0.0 { (a + c).min(1.0) } else { 0.0 }),
        ("%r = ffloor %a", |a, _, _| a.floor()),
        ("%r = fceil %a", |a, _, _| a.ceil()),
        ("%r = ftrunc %a", |a, _, _| a.trunc()),
        ("%r = fround_even %a", |a, _, _| a.round_ties_even()),
        ("%r = frcp %a", |a, _, _| a.recip()),
        ("%r = fdiv %b %a", |a, b, _| b * a.recip()),
        ("%r = fsqrt %a", |a, _, _| a.sqrt()),
        ("%r = frsq %b", |_, b, _| b.sqrt().recip()),
        ("%r = fexp2 %a", |a, _, _| a.exp2()),
        ("%r = flog2 %a", |a, _, _| a.log2()),
        ("%t = flt %a %b; %u = inot %t; %r = bcsel %u %c 2.0", |a, b, c| if a < b { 2.0 } else { c }),
        ("%t = feq %a %a; %r = b2f32 %t", |a, _, _| f32::from(!a.is_nan())),
        ("%t = fmin %c 99.0; %u = fmax %t -99.0; %w = f2i32 %u; %r = i2f32 %w", |_, _, c| {
            if c.is_nan() { 99.0 } else { c.clamp(-99.0, 99.0).trunc() }
        }),
        ("%r = fquantize2f16 %c", |_, _, c| half(c)),
        ("%t = f2f16_rtne %a; %r = f2f32 %t", |a, _, _| half(a)),
        ("%t = fmul %b %c; %u = f2f16_rtne %t; %r = f2f32 %u", |_, b, c| half(b * c)),
        ("%t = f2f16_rtz %a; %r = f2f32 %t", |a, _, _| {
            let nearest = f16::from_f32(a);
            f16::from_bits(nearest.to_bits() - u16::from(nearest.to_f32().abs() > a.abs())).to_f32()
        }),
        ("%t = f2f16_rtne %a; %u = f2f16_rtne %b; %w = fmul %t %u; %r = f2f32 %w", |a, b, _| {
            half(half(a) * half(b))
        }),
        ("%t = f2f16_rtne %b; %u = f2f16_rtne 0.3; %w = fadd %t %u; %r = f2f32 %w", |_, b, _| {
            half(half(b) + half(0.3))
        }),
        ("%t = f2f16_rtne %c; %u = f2f16_rtne %b; %w = ffma %t %u %t; %r = f2f32 %w", |_, b, c| {
            half(half(half(c) * half(b)) + half(c))
        }),
        ("%t = f2f16_rtne %c; %w = fexp2 %t; %r = f2f32 %w", |_, _, c| half(half(c).exp2())),
    ];
    let edges = [0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-6, 65519.0, 7e4, 1.000_732_5, f32::INFINITY, f32::NAN];
    let random = |rng: &mut fastrand::Rng| (rng.f32() * 20.0 - 10.0).to_bits();
    check(cases, &edges.map(f32::to_bits), random, f32::from_bits, |a, b| a == b || a.is_nan() && b.is_nan())
}
