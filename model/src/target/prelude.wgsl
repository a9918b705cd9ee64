// A constant expression may not be infinite, but the result of a call may.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn reciprocal(x: f32) -> f32 { return 1.0f / x; }
fn to_bits(x: f32) -> u32 { return bitcast<u32>(x); }

// WGSL leaves the rounding and the overflow of pack2x16float open.
fn to_half(x: f32) -> u32 {
    let size = to_bits(x) & 0x7fffffffu;
    let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let finite = select(normal, u32(round(abs(x) * 16777216.0)), size < 0x38800000u);
    return select(finite, 0x7e00u, size > 0x7f800000u) | ((to_bits(x) >> 16u) & 0x8000u);
}

fn round_to_half(x: f32) -> f32 { return unpack2x16float(to_half(x)).x; }

