//! The vector unit's moves and integer operations.

use super::{Action, Table, VOP1, VOP2, VOP3, VOP3P};
use crate::rdna::crosslane;
use crate::rdna::numeric::pack;
use crate::rdna::operation::{Form, ModifierBits, Operation, Value, fast, op};
use crate::rdna::wave::{CONSTANTS, VECTORS};

pub fn fill(table: &mut Table) {
    moves(table);
    sums(table);
    products(table);
    bits(table);
    narrow(table);
    for (name, first, min, max) in
        [("i32", 0, fast(i32::min), fast(i32::max)), ("u32", 1, fast(u32::min), fast(u32::max))]
    {
        table.add(VOP2 + 17 + 2 * first, &format!("v_min_{name}"), min);
        table.add(VOP2 + 18 + 2 * first, &format!("v_max_{name}"), max);
    }
    order_of_three::<i32>(table, "i32", 538, Some(612));
    order_of_three::<u32>(table, "u32", 539, Some(610));
    order_of_three::<i16>(table, "i16", 586, None);
    order_of_three::<u16>(table, "u16", 587, None);
    for (number, key) in [(8, VOP1 + 1), (9, VOP2 + 1), (16, VOP2 + 37), (17, VOP2 + 24), (18, VOP2 + 27)] {
        table.dual(number, key);
    }
}

fn moves(t: &mut Table) {
    t.insert(VOP1, "v_nop", Action::Hint);
    t.add(VOP1 + 1, "v_mov_b32", fast(|a: u32| a));
    t.add(VOP1 + 2, "v_readfirstlane_b32", crosslane::read_first_lane());
    t.add(VOP1 + 66, "v_movreld_b32", crosslane::write_indexed::<VECTORS, CONSTANTS>());
    t.add(VOP1 + 67, "v_movrels_b32", crosslane::read_indexed::<VECTORS, CONSTANTS>());
    t.add(VOP1 + 101, "v_swap_b32", crosslane::swap());
    t.add(VOP2 + 1, "v_cndmask_b32", fast(|a: u32, b: u32, second: bool| if second { b } else { a }));
    t.add(VOP3 + 603, "v_permlane16_b32", crosslane::permute_rows::<0>());
    t.add(VOP3 + 604, "v_permlanex16_b32", crosslane::permute_rows::<16>());
    t.add(VOP3 + 799, "v_mbcnt_lo_u32_b32", crosslane::count_lanes_below());
    t.add(VOP3 + 800, "v_mbcnt_hi_u32_b32", op(|_upper_lanes: u32, sum: u32| sum));
    t.add(VOP3 + 864, "v_readlane_b32", crosslane::read_lane());
    t.add(VOP3 + 865, "v_writelane_b32", crosslane::write_lane());
}

// The standard library's forms of these two compile to flag instructions, which do not vectorise.
#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, (a & b | (a | b) & !sum) >> 31 != 0)
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let (difference, carry) = add_with_carry(a, !b, !borrow);
    (difference, !carry)
}

fn sums(t: &mut Table) {
    let (add, subtract) = (fast(u32::wrapping_add), fast(u32::wrapping_sub));
    let reversed = fast(|a: u32, b: u32| b.wrapping_sub(a));
    t.add(VOP2 + 37, "v_add_nc_u32", add.saturating(u32::saturating_add));
    t.add(VOP2 + 38, "v_sub_nc_u32", subtract.saturating(u32::saturating_sub));
    t.add(VOP2 + 39, "v_subrev_nc_u32", reversed.saturating(|a: u32, b: u32| b.saturating_sub(a)));
    t.add(VOP3 + 806, "v_add_nc_i32", add.saturating(i32::saturating_add));
    t.add(VOP3 + 805, "v_sub_nc_i32", subtract.saturating(i32::saturating_sub));
    t.add(VOP2 + 32, "v_add_co_ci_u32", fast(add_with_carry));
    t.add(VOP2 + 33, "v_sub_co_ci_u32", fast(subtract_with_borrow));
    t.add(VOP2 + 34, "v_subrev_co_ci_u32", op(|a, b, borrow| subtract_with_borrow(b, a, borrow)));
    t.add(VOP3 + 768, "v_add_co_u32", fast(|a, b| add_with_carry(a, b, false)));
    t.add(VOP3 + 769, "v_sub_co_u32", fast(|a, b| subtract_with_borrow(a, b, false)));
    t.add(VOP3 + 770, "v_subrev_co_u32", op(|a, b| subtract_with_borrow(b, a, false)));
    t.add(VOP3 + 549, "v_sad_u32", op(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)));
    t.add(VOP3 + 581, "v_xad_u32", op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)));
    t.add(VOP3 + 582, "v_lshl_add_u32", fast(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)));
    t.add(VOP3 + 583, "v_add_lshl_u32", fast(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)));
    t.add(VOP3 + 597, "v_add3_u32", fast(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)));
}

#[inline(always)]
pub fn multiply_high(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

#[inline(always)]
pub fn signed_multiply_high(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}

#[inline(always)]
fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

/// The byte of this index, as a signed or an unsigned number.
fn byte(word: u32, index: usize, signed: bool) -> i32 {
    let byte = word.to_le_bytes()[index];
    if signed { (byte as i8).into() } else { byte.into() }
}

fn dot_of_bytes(a: u32, b: u32, sum: i32, signed: u8) -> i32 {
    let product = |index| byte(a, index, signed & 1 != 0) * byte(b, index, signed & 2 != 0);
    (0..4).map(product).fold(sum, i32::wrapping_add)
}

fn products(t: &mut Table) {
    t.add(VOP2 + 9, "v_mul_i32_i24", fast(|a, b| i24(a).wrapping_mul(i24(b))));
    t.add(VOP2 + 10, "v_mul_hi_i32_i24", op(|a, b| signed_multiply_high(i24(a), i24(b))));
    t.add(VOP2 + 11, "v_mul_u32_u24", fast(|a, b| u24(a).wrapping_mul(u24(b))));
    t.add(VOP2 + 12, "v_mul_hi_u32_u24", op(|a, b| multiply_high(u24(a), u24(b))));
    t.add(VOP3 + 522, "v_mad_i32_i24", fast(|a, b, c| i24(a).wrapping_mul(i24(b)).wrapping_add(c)));
    t.add(VOP3 + 523, "v_mad_u32_u24", fast(|a, b, c| u24(a).wrapping_mul(u24(b)).wrapping_add(c)));
    t.add(VOP3 + 601, "v_mad_u32_u16", op(|a: u16, b: u16, c| (u32::from(a) * u32::from(b)).wrapping_add(c)));
    t.add(VOP3 + 602, "v_mad_i32_i16", op(|a: i16, b: i16, c| (i32::from(a) * i32::from(b)).wrapping_add(c)));
    t.add(VOP3 + 812, "v_mul_lo_u32", fast(u32::wrapping_mul));
    t.add(VOP3 + 813, "v_mul_hi_u32", fast(multiply_high));
    t.add(VOP3 + 814, "v_mul_hi_i32", fast(signed_multiply_high));
    let unsigned = |a: u32, b: u32, c: u64| {
        let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
        (sum, sum < c)
    };
    let signed = |a: i32, b: i32, c: i64| {
        let sum = i128::from(a) * i128::from(b) + i128::from(c);
        (sum as i64, sum < 0)
    };
    t.add(VOP3 + 766, "v_mad[_co]_u64_u32", fast(unsigned));
    t.add(VOP3 + 767, "v_mad[_co]_i64_i32", op(signed));
    t.add(VOP3P + 22, "v_dot4_i32_iu8", op(|a, b, c, bits: ModifierBits| dot_of_bytes(a, b, c, bits.negate)));
    t.add(VOP3P + 23, "v_dot4_u32_u8", op(|a, b, c| dot_of_bytes(a, b, c, 0)));
}

/// A count of bits, or -1 if it found none of what it looked for.
pub fn or_none(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

pub fn leading_sign_bits(value: i32) -> u32 {
    or_none((value ^ value >> 31).leading_zeros(), 32)
}

#[inline(always)]
pub fn bit_mask(width: u32, offset: u32) -> u32 {
    ((1u32 << (width % 32)) - 1) << (offset % 32)
}

pub fn bit_field(value: u64, offset: u32, width: u32) -> u64 {
    value >> offset & !u64::MAX.unbounded_shl(width)
}

pub fn signed_bit_field(value: i64, offset: u32, width: u32) -> i64 {
    let spare = 64 - width.min(64);
    (value >> offset).unbounded_shl(spare).unbounded_shr(spare)
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Each byte of `selectors` picks a byte of the other two, one of their sign bits, or a constant.
pub fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(high, low).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        index @ 0..8 => bytes[index],
        index @ 8..12 => (bytes[2 * (index - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

fn bits(t: &mut Table) {
    t.add(VOP1 + 55, "v_not_b32", fast(|a: u32| !a));
    t.add(VOP1 + 56, "v_bfrev_b32", op(u32::reverse_bits));
    t.add(VOP1 + 57, "v_clz_i32_u32", op(|a: u32| or_none(a.leading_zeros(), 32)));
    t.add(VOP1 + 58, "v_ctz_i32_b32", op(|a: u32| or_none(a.trailing_zeros(), 32)));
    t.add(VOP1 + 59, "v_cls_i32", op(leading_sign_bits));
    t.add(VOP2 + 24, "v_lshlrev_b32", fast(|by: u32, a: u32| a.wrapping_shl(by)));
    t.add(VOP2 + 25, "v_lshrrev_b32", fast(|by: u32, a: u32| a.wrapping_shr(by)));
    t.add(VOP2 + 26, "v_ashrrev_i32", fast(|by: u32, a: i32| a.wrapping_shr(by)));
    t.moved(VOP3 + 828, VOP2 + 31, "v_lshlrev_b64", fast(|by: u32, a: u64| a.wrapping_shl(by)));
    t.add(VOP3 + 829, "v_lshrrev_b64", op(|by: u32, a: u64| a.wrapping_shr(by)));
    t.add(VOP3 + 830, "v_ashrrev_i64", op(|by: u32, a: i64| a.wrapping_shr(by)));
    t.add(VOP2 + 27, "v_and_b32", fast(|a: u32, b: u32| a & b));
    t.add(VOP2 + 28, "v_or_b32", fast(|a: u32, b: u32| a | b));
    t.add(VOP2 + 29, "v_xor_b32", fast(|a: u32, b: u32| a ^ b));
    t.add(VOP2 + 30, "v_xnor_b32", op(|a: u32, b: u32| !(a ^ b)));
    t.add(
        VOP3 + 528,
        "v_bfe_u32",
        fast(|a: u32, at: u32, width: u32| a.wrapping_shr(at) & bit_mask(width, 0)),
    );
    let signed_field = |a: i32, at: u32, width: u32| signed_bit_field(a.into(), at % 32, width % 32) as i32;
    t.add(VOP3 + 529, "v_bfe_i32", op(signed_field));
    t.add(VOP3 + 530, "v_bfi_b32", fast(|mask: u32, a: u32, b: u32| mask & a | !mask & b));
    t.add(VOP3 + 534, "v_alignbit_b32", op(|a, b, by: u32| (join(a, b) >> (by % 32)) as u32));
    t.add(VOP3 + 535, "v_alignbyte_b32", op(|a, b, by: u32| (join(a, b) >> (by % 4 * 8)) as u32));
    t.add(VOP3 + 576, "v_xor3_b32", op(|a: u32, b: u32, c: u32| a ^ b ^ c));
    t.add(VOP3 + 580, "v_perm_b32", op(permute_bytes));
    t.add(VOP3 + 598, "v_lshl_or_b32", fast(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c));
    t.add(VOP3 + 599, "v_and_or_b32", fast(|a: u32, b: u32, c: u32| a & b | c));
    t.add(VOP3 + 600, "v_or3_b32", fast(|a: u32, b: u32, c: u32| a | b | c));
    t.add(VOP3 + 797, "v_bfm_b32", op(bit_mask));
    t.add(VOP3 + 798, "v_bcnt_u32_b32", op(|a: u32, sum: u32| a.count_ones().wrapping_add(sum)));
}

fn narrow(t: &mut Table) {
    let (add, subtract) = (fast(u16::wrapping_add), fast(u16::wrapping_sub));
    let multiply_add = fast(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c));
    let with_packed_twins: [(u32, u32, &str, Operation); 14] = [
        (595, 0, "mad_i16", multiply_add),
        (773, 1, "mul_lo_u16", fast(u16::wrapping_mul)),
        (781, 2, "add_nc_i16", add.saturating(i16::saturating_add)),
        (782, 3, "sub_nc_i16", subtract.saturating(i16::saturating_sub)),
        (824, 4, "lshlrev_b16", op(|by: u16, a: u16| a << (by % 16))),
        (825, 5, "lshrrev_b16", fast(|by: u16, a: u16| a >> (by % 16))),
        (826, 6, "ashrrev_i16", op(|by: u16, a: i16| a >> (by % 16))),
        (778, 7, "max_i16", op(i16::max)),
        (780, 8, "min_i16", op(i16::min)),
        (577, 9, "mad_u16", multiply_add),
        (771, 10, "add_nc_u16", add.saturating(u16::saturating_add)),
        (772, 11, "sub_nc_u16", subtract.saturating(u16::saturating_sub)),
        (777, 12, "max_u16", op(u16::max)),
        (779, 13, "min_u16", op(u16::min)),
    ];
    for (single, packed, name, operation) in with_packed_twins {
        t.add(VOP3 + single, &format!("v_{name}"), operation);
        t.add(VOP3P + packed, &format!("v_pk_{}", name.replace("_nc", "")), operation.form(Form::Packed));
    }
    t.add(VOP1 + 105, "v_not_b16", op(|a: u16| !a));
    t.add(VOP1 + 106, "v_cvt_i32_i16", op(|a: i16| i32::from(a)));
    t.add(VOP1 + 107, "v_cvt_u32_u16", op(|a: u16| u32::from(a)));
    t.add(VOP3 + 866, "v_and_b16", op(|a: u16, b: u16| a & b));
    t.add(VOP3 + 867, "v_or_b16", op(|a: u16, b: u16| a | b));
    t.add(VOP3 + 868, "v_xor_b16", op(|a: u16, b: u16| a ^ b));
    let unsigned = |value: u32| value.min(u16::MAX.into()) as u16;
    let signed = |value: i32| value.clamp(i16::MIN.into(), i16::MAX.into()) as u16;
    t.add(VOP3 + 803, "v_cvt_pk_u16_u32", op(move |a, b| pack(unsigned(a), unsigned(b))));
    t.add(VOP3 + 804, "v_cvt_pk_i16_i32", op(move |a, b| pack(signed(a), signed(b))));
}

fn order_of_three<T: Value + Ord>(t: &mut Table, name: &str, min3: u32, maxmin: Option<u32>) {
    t.add(VOP3 + min3, &format!("v_min3_{name}"), op(|a: T, b: T, c: T| a.min(b).min(c)));
    t.add(VOP3 + min3 + 3, &format!("v_max3_{name}"), op(|a: T, b: T, c: T| a.max(b).max(c)));
    t.add(VOP3 + min3 + 6, &format!("v_med3_{name}"), op(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))));
    if let Some(maxmin) = maxmin {
        t.add(VOP3 + maxmin, &format!("v_maxmin_{name}"), op(|a: T, b: T, c: T| a.max(b).min(c)));
        t.add(VOP3 + maxmin + 1, &format!("v_minmax_{name}"), op(|a: T, b: T, c: T| a.min(b).max(c)));
    }
}
