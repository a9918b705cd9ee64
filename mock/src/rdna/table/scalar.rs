//! The scalar unit's integer operations, and control flow.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::integer::{bit_field, leading_sign_bits, or_none, signed_bit_field};
use super::{Action, Control, SOP1, SOP2, SOPK, SOPP, Table};
use crate::rdna::crosslane;
use crate::rdna::numeric::pack;
use crate::rdna::operation::{Form, Value, op};
use crate::rdna::wave::{EXEC, SCALARS, SCC, VCC};

pub fn fill(table: &mut Table) {
    moves(table);
    arithmetic(table);
    bits(table);
    logic::<u32>(table, 0, "b32");
    logic::<u64>(table, 1, "b64");
    control(table);
}

/// Most results set SCC if they are not zero.
fn tested<T: Value>(result: T) -> (T, bool) {
    (result, result.encode() != 0)
}

fn select<T>(a: T, b: T, scc: bool) -> T {
    if scc { a } else { b }
}

fn moves(t: &mut Table) {
    t.add(SOP1, "s_mov_b32", op(|a: u32| a));
    t.add(SOP1 + 1, "s_mov_b64", op(|a: u64| a));
    t.add(SOP1 + 2, "s_cmov_b32", op(select::<u32>).form(Form::Accumulate));
    t.add(SOP1 + 3, "s_cmov_b64", op(select::<u64>).form(Form::Accumulate));
    t.add(SOP1 + 14, "s_sext_i32_i8", op(|a: u32| i32::from(a as i8)));
    t.add(SOP1 + 15, "s_sext_i32_i16", op(|a: u32| i32::from(a as i16)));
    t.add(SOP1 + 64, "s_movrels_b32", crosslane::read_indexed::<0, SCALARS>());
    t.add(SOP1 + 66, "s_movreld_b32", crosslane::write_indexed::<0, VCC>());
    t.add(SOPK, "s_movk_i32", op(|a: i32| a));
    t.add(SOP2 + 48, "s_cselect_b32", op(select::<u32>));
    t.add(SOP2 + 49, "s_cselect_b64", op(select::<u64>));
    for (number, halves, low, high) in
        [(50, "ll", 0, 0), (51, "lh", 0, 16), (52, "hh", 16, 16), (53, "hl", 16, 0)]
    {
        let function = move |a: u32, b: u32| pack((a >> low) as u16, (b >> high) as u16);
        t.add(SOP2 + number, &format!("s_pack_{halves}_b32_b16"), op(function));
    }
}

fn arithmetic(t: &mut Table) {
    t.add(SOP2, "s_add[_co]_u32", op(u32::overflowing_add));
    t.add(SOP2 + 1, "s_sub[_co]_u32", op(u32::overflowing_sub));
    t.add(SOP2 + 2, "s_add[_co]_i32", op(i32::overflowing_add));
    t.add(SOP2 + 3, "s_sub[_co]_i32", op(i32::overflowing_sub));
    t.add(SOP2 + 4, t.generation.pick("s_addc_u32", "s_add_co_ci_u32"), op(u32::carrying_add));
    t.add(SOP2 + 5, t.generation.pick("s_subb_u32", "s_sub_co_ci_u32"), op(u32::borrowing_sub));
    t.add(SOP2 + 6, "s_absdiff_i32", op(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())));
    for shift in 1..=4 {
        let function = move |a: u32, b: u32| {
            let sum = (u64::from(a) << shift) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        };
        t.add(SOP2 + 13 + shift, &format!("s_lshl{shift}_add_u32"), op(function));
    }
    t.add(SOP2 + 18, "s_min_i32", op(|a: i32, b: i32| (a.min(b), a < b)));
    t.add(SOP2 + 19, "s_min_u32", op(|a: u32, b: u32| (a.min(b), a < b)));
    t.add(SOP2 + 20, "s_max_i32", op(|a: i32, b: i32| (a.max(b), a >= b)));
    t.add(SOP2 + 21, "s_max_u32", op(|a: u32, b: u32| (a.max(b), a >= b)));
    t.add(SOP2 + 44, "s_mul_i32", op(u32::wrapping_mul));
    t.add(SOP2 + 45, "s_mul_hi_u32", op(super::integer::multiply_high));
    t.add(SOP2 + 46, "s_mul_hi_i32", op(super::integer::signed_multiply_high));
    t.add(SOP1 + 21, "s_abs_i32", op(|a: i32| tested(a.wrapping_abs())));
    t.add(SOPK + 15, "s_addk[_co]_i32", op(i32::overflowing_add).form(Form::Accumulate));
    t.add(SOPK + 16, "s_mulk_i32", op(i32::wrapping_mul).form(Form::Accumulate));
    if t.is_rdna4() {
        t.add(SOP2 + 83, "s_add_nc_u64", op(u64::wrapping_add));
        t.add(SOP2 + 84, "s_sub_nc_u64", op(u64::wrapping_sub));
        t.add(SOP2 + 85, "s_mul_u64", op(u64::wrapping_mul));
    }
}

fn bits(t: &mut Table) {
    t.add(SOP1 + 4, "s_brev_b32", op(u32::reverse_bits));
    t.add(SOP1 + 5, "s_brev_b64", op(u64::reverse_bits));
    t.add(SOP1 + 8, "s_ctz_i32_b32", op(|a: u32| or_none(a.trailing_zeros(), 32)));
    t.add(SOP1 + 9, "s_ctz_i32_b64", op(|a: u64| or_none(a.trailing_zeros(), 64)));
    t.add(SOP1 + 10, "s_clz_i32_u32", op(|a: u32| or_none(a.leading_zeros(), 32)));
    t.add(SOP1 + 11, "s_clz_i32_u64", op(|a: u64| or_none(a.leading_zeros(), 64)));
    t.add(SOP1 + 12, "s_cls_i32", op(leading_sign_bits));
    t.add(SOP1 + 13, "s_cls_i32_i64", op(|a: i64| or_none((a ^ a >> 63).leading_zeros(), 64)));
    t.add(
        SOP1 + 16,
        "s_bitset0_b32",
        op(|bit: u32, old: u32| old & !(1 << (bit % 32))).form(Form::Accumulate),
    );
    t.add(SOP1 + 18, "s_bitset1_b32", op(|bit: u32, old: u32| old | 1 << (bit % 32)).form(Form::Accumulate));
    t.add(SOP1 + 22, "s_bcnt0_i32_b32", op(|a: u32| tested(a.count_zeros())));
    t.add(SOP1 + 23, "s_bcnt0_i32_b64", op(|a: u64| tested(a.count_zeros())));
    t.add(SOP1 + 24, "s_bcnt1_i32_b32", op(|a: u32| tested(a.count_ones())));
    t.add(SOP1 + 25, "s_bcnt1_i32_b64", op(|a: u64| tested(a.count_ones())));
    t.add(SOP2 + 8, "s_lshl_b32", op(|a: u32, by: u32| tested(a.wrapping_shl(by))));
    t.add(SOP2 + 9, "s_lshl_b64", op(|a: u64, by: u32| tested(a.wrapping_shl(by))));
    t.add(SOP2 + 10, "s_lshr_b32", op(|a: u32, by: u32| tested(a.wrapping_shr(by))));
    t.add(SOP2 + 11, "s_lshr_b64", op(|a: u64, by: u32| tested(a.wrapping_shr(by))));
    t.add(SOP2 + 12, "s_ashr_i32", op(|a: i32, by: u32| tested(a.wrapping_shr(by))));
    t.add(SOP2 + 13, "s_ashr_i64", op(|a: i64, by: u32| tested(a.wrapping_shr(by))));
    // The second source holds the field's offset, and from bit 16 its width.
    let unsigned = |a: u64, offset: u32, place: u32| bit_field(a, offset, place >> 16 & 127);
    let signed = |a: i64, offset: u32, place: u32| signed_bit_field(a, offset, place >> 16 & 127);
    t.add(SOP2 + 38, "s_bfe_u32", op(move |a: u32, b: u32| tested(unsigned(a.into(), b % 32, b) as u32)));
    t.add(SOP2 + 39, "s_bfe_i32", op(move |a: i32, b: u32| tested(signed(a.into(), b % 32, b) as i32)));
    t.add(SOP2 + 40, "s_bfe_u64", op(move |a: u64, b: u32| tested(unsigned(a, b % 64, b))));
    t.add(SOP2 + 41, "s_bfe_i64", op(move |a: i64, b: u32| tested(signed(a, b % 64, b))));
    t.add(SOP2 + 42, "s_bfm_b32", op(super::integer::bit_mask));
    t.add(SOP2 + 43, "s_bfm_b64", op(|width: u32, at: u32| ((1u64 << (width % 64)) - 1) << (at % 64)));
}

/// Each 64-bit opcode follows its 32-bit one.
fn logic<T>(t: &mut Table, wide: u32, suffix: &str)
where
    T: Value + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T> + Not<Output = T>,
{
    let functions = [
        ("and", 22, 32, op(|a: T, b: T| tested(a & b))),
        ("or", 24, 34, op(|a: T, b: T| tested(a | b))),
        ("xor", 26, 36, op(|a: T, b: T| tested(a ^ b))),
        ("nand", 28, 38, op(|a: T, b: T| tested(!(a & b)))),
        ("nor", 30, 40, op(|a: T, b: T| tested(!(a | b)))),
        ("xnor", 32, 42, op(|a: T, b: T| tested(!(a ^ b)))),
        ("and_not1", 34, 48, op(|a: T, b: T| tested(a & !b))),
        ("or_not1", 36, 50, op(|a: T, b: T| tested(a | !b))),
    ];
    for (name, plain, saving, operation) in functions {
        t.add(SOP2 + plain + wide, &format!("s_{name}_{suffix}"), operation);
        if wide == 0 {
            t.add(SOP1 + saving, &format!("s_{name}_saveexec_b32"), operation.form(Form::SavesExec));
        }
    }
    t.add(SOP1 + 30 + wide, &format!("s_not_{suffix}"), op(|a: T| tested(!a)));
}

fn control(t: &mut Table) {
    let controls = [
        (SOP1 + 71, "s_getpc_b64", Control::GetPc),
        (SOP1 + 72, "s_setpc_b64", Control::SetPc),
        (SOP1 + 73, "s_swappc_b64", Control::SwapPc),
        (SOPP + 16, "s_trap", Control::Trap),
        (SOPP + 31, "s_code_end", Control::Trap),
        (SOPP + 32, "s_branch", Control::Jump),
        (SOPP + 33, "s_cbranch_scc0", Control::IfZero(SCC)),
        (SOPP + 34, "s_cbranch_scc1", Control::IfNotZero(SCC)),
        (SOPP + 35, "s_cbranch_vccz", Control::IfZero(VCC)),
        (SOPP + 36, "s_cbranch_vccnz", Control::IfNotZero(VCC)),
        (SOPP + 37, "s_cbranch_execz", Control::IfZero(EXEC)),
        (SOPP + 38, "s_cbranch_execnz", Control::IfNotZero(EXEC)),
        (SOPP + 48, "s_endpgm", Control::End),
        // RDNA4 splits the barrier. Holding each wave at the second half keeps the first half's promise.
        t.generation.pick(
            (SOPP + 61, "s_barrier", Control::Barrier),
            (SOPP + 20, "s_barrier_wait", Control::Barrier),
        ),
    ];
    for (key, name, control) in controls {
        t.insert(key, name, Action::Control(control));
    }

    let both = [
        (SOPP, "s_nop"),
        (SOPP + 3, "s_sleep"),
        (SOPP + 5, "s_clause"),
        (SOPP + 7, "s_delay_alu"),
        (SOPP + 9, "s_waitcnt"),
        (SOPP + 10, "s_wait_idle"),
        (SOPP + 53, "s_setprio"),
        (SOPP + 54, "s_sendmsg"),
    ];
    let rdna3 = [
        (SOPP + 4, "s_set_inst_prefetch_distance"),
        (SOPP + 8, "s_waitcnt_depctr"),
        (SOPK + 24, "s_waitcnt_vscnt"),
    ];
    let rdna4 = [
        (SOP1 + 78, "s_barrier_signal"),
        (SOPP + 8, "s_wait_alu"),
        (SOPP + 64, "s_wait_loadcnt"),
        (SOPP + 65, "s_wait_storecnt"),
        (SOPP + 66, "s_wait_samplecnt"),
        (SOPP + 67, "s_wait_bvhcnt"),
        (SOPP + 68, "s_wait_expcnt"),
        (SOPP + 70, "s_wait_dscnt"),
        (SOPP + 71, "s_wait_kmcnt"),
        (SOPP + 72, "s_wait_loadcnt_dscnt"),
        (SOPP + 73, "s_wait_storecnt_dscnt"),
    ];
    for &(key, name) in both.iter().chain(t.generation.pick(&rdna3[..], &rdna4)) {
        t.insert(key, name, Action::Hint);
    }
}
