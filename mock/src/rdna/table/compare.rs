//! Comparisons, of both units.
//!
//! A predicate is the set of relations for which it holds: less (1), equal (2), greater (4) and unordered
//! (8). The vector opcodes are numbered that way.

use super::{SOPC, SOPK, Table, VOPC};
use crate::rdna::numeric::{Half, is_in_class};
use crate::rdna::operation::{Form, Function, Operation, Value, fast, op};

const FLOAT_PREDICATES: [&str; 14] =
    ["lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt"];
const INTEGER_PREDICATES: [&str; 6] = ["lt", "eq", "le", "gt", "ne", "ge"];
const SCALAR_PREDICATES: [(&str, u32); 6] =
    [("eq", 2), ("lg", 5), ("gt", 4), ("ge", 6), ("lt", 1), ("le", 3)];

fn comparison<T: Value + PartialOrd>(predicate: u32) -> impl Function<(T, T)> {
    move |a: T, b: T| {
        let unordered = if a.partial_cmp(&a).is_none() | b.partial_cmp(&b).is_none() { 8 } else { 0 };
        let ordered = u32::from(a < b) | u32::from(a == b) << 1 | u32::from(a > b) << 2;
        (ordered | unordered) & predicate != 0
    }
}

pub fn fill(t: &mut Table) {
    let mut family = |base, suffix, predicates: &[&str], operation: fn(u32) -> Operation| {
        for (predicate, name) in (1..).zip(predicates) {
            add_vector(t, base + predicate, &format!("{name}_{suffix}"), operation(predicate));
        }
    };
    family(0, "f16", &FLOAT_PREDICATES, |predicate| op(comparison::<Half>(predicate)));
    family(16, "f32", &FLOAT_PREDICATES, |predicate| fast(comparison::<f32>(predicate)));
    family(32, "f64", &FLOAT_PREDICATES, |predicate| op(comparison::<f64>(predicate)));
    family(48, "i16", &INTEGER_PREDICATES, |predicate| op(comparison::<i16>(predicate)));
    family(56, "u16", &INTEGER_PREDICATES, |predicate| fast(comparison::<u16>(predicate)));
    family(64, "i32", &INTEGER_PREDICATES, |predicate| fast(comparison::<i32>(predicate)));
    family(72, "u32", &INTEGER_PREDICATES, |predicate| fast(comparison::<u32>(predicate)));
    family(80, "i64", &INTEGER_PREDICATES, |predicate| op(comparison::<i64>(predicate)));
    family(88, "u64", &INTEGER_PREDICATES, |predicate| op(comparison::<u64>(predicate)));
    add_vector(t, 125, "class_f16", op(|a: Half, classes: u16| is_in_class(a, classes.into())));
    add_vector(t, 126, "class_f32", op(is_in_class::<f32>));
    add_vector(t, 127, "class_f64", op(is_in_class::<f64>));
    scalar(t);
}

fn add_vector(t: &mut Table, number: u32, name: &str, operation: Operation) {
    t.add(VOPC + number, &format!("v_cmp_{name}"), operation);
    t.add(VOPC + 128 + number, &format!("v_cmpx_{name}"), operation.form(Form::WritesExec));
}

fn scalar(t: &mut Table) {
    for (index, (name, predicate)) in (0..).zip(SCALAR_PREDICATES) {
        let types = [
            (index, "i32", op(comparison::<i32>(predicate))),
            (index + 6, "u32", op(comparison::<u32>(predicate))),
        ];
        for (number, suffix, operation) in types {
            t.add(SOPC + number, &format!("s_cmp_{name}_{suffix}"), operation);
            if !t.is_rdna4() {
                t.add(SOPK + 3 + number, &format!("s_cmpk_{name}_{suffix}"), operation);
            }
        }
    }
    t.add(SOPC + 12, "s_bitcmp0_b32", op(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0));
    t.add(SOPC + 13, "s_bitcmp1_b32", op(|a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 1));
    t.add(SOPC + 14, "s_bitcmp0_b64", op(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0));
    t.add(SOPC + 15, "s_bitcmp1_b64", op(|a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 1));
    t.add(SOPC + 16, "s_cmp_eq_u64", op(|a: u64, b: u64| a == b));
    t.add(SOPC + 17, "s_cmp_lg_u64", op(|a: u64, b: u64| a != b));
    if t.is_rdna4() {
        for (predicate, name) in (1..).zip(FLOAT_PREDICATES) {
            t.add(SOPC + 64 + predicate, &format!("s_cmp_{name}_f32"), op(comparison::<f32>(predicate)));
            t.add(SOPC + 80 + predicate, &format!("s_cmp_{name}_f16"), op(comparison::<Half>(predicate)));
        }
    }
}
