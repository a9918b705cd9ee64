//! Loads, stores and atomics. Their names say what they move, so the table reads that from them.

use super::{Action, DS, FLAT, GLOBAL, MUBUF, Motion, SCRATCH, SMEM, Space, Table, Transfer};
use crate::rdna::operation::{Part, Value};

/// The numbers that the flat, scratch and global formats share, from 16 on.
const VECTOR: &str = "load_u8 load_i8 load_u16 load_i16 load_b32 load_b64 load_b96 load_b128 \
    store_b8 store_b16 store_b32 store_b64 store_b96 store_b128 \
    load_d16_u8 load_d16_i8 load_d16_b16 load_d16_hi_u8 load_d16_hi_i8 load_d16_hi_b16 \
    store_d16_hi_b8 store_d16_hi_b16";

/// Runs of names, each with the number of its first.
const LDS: [(u32, &str); 8] = [
    (13, "store_b32 store_2addr_b32 store_2addr_stride64_b32"),
    (30, "store_b8 store_b16"),
    (54, "load_b32 load_2addr_b32 load_2addr_stride64_b32 load_i8 load_u8 load_i16 load_u16"),
    (77, "store_b64 store_2addr_b64 store_2addr_stride64_b64"),
    (118, "load_b64 load_2addr_b64 load_2addr_stride64_b64"),
    (
        160,
        "store_b8_d16_hi store_b16_d16_hi load_u8_d16 load_u8_d16_hi load_i8_d16 load_i8_d16_hi \
        load_u16_d16 load_u16_d16_hi",
    ),
    (222, "store_b96 store_b128"),
    (254, "load_b96 load_b128"),
];

pub fn fill(t: &mut Table) {
    add_run(t, SMEM, "s", Space::Constant, "load_b32 load_b64 load_b128 load_b256 load_b512");
    add_run(t, FLAT + 16, "flat", Space::Flat, VECTOR);
    add_run(t, SCRATCH + 16, "scratch", Space::Scratch, VECTOR);
    add_run(t, GLOBAL + 16, "global", Space::Global, VECTOR);
    for (first, names) in LDS {
        add_run(t, DS + first, "ds", Space::Lds, names);
    }
    let crossbar =
        [(53, "swizzle", Motion::Swizzle), (178, "permute", Motion::Push), (179, "bpermute", Motion::Pull)];
    for (number, name, motion) in crossbar {
        add(t, DS + number, &format!("ds_{name}_b32"), Space::Lds, motion);
    }
    atomics(t);
    let caches = if t.is_rdna4() {
        add_run(t, SMEM + 5, "s", Space::Constant, "load_b96");
        add_run(t, SMEM + 8, "s", Space::Constant, "load_i8 load_u8 load_i16 load_u16");
        [(GLOBAL + 43, "global_inv"), (GLOBAL + 44, "global_wb")]
    } else {
        [(MUBUF + 43, "buffer_gl0_inv"), (MUBUF + 44, "buffer_gl1_inv")]
    };
    for (key, name) in caches {
        t.insert(key, name, Action::Hint);
    }
}

fn add_run(t: &mut Table, first: u32, prefix: &str, space: Space, names: &str) {
    for (key, name) in (first..).zip(names.split(' ')) {
        let motion = if name.starts_with("load") { Motion::Load } else { Motion::Store };
        add(t, key, &format!("{prefix}_{name}"), space, motion);
    }
}

fn add(t: &mut Table, key: u32, name: &str, space: Space, motion: Motion) {
    let has = |word| name.split('_').any(|found| found == word);
    let typed = |word: &str| {
        Some((word.strip_prefix(['b', 'u', 'i', 'f'])?.parse::<u32>().ok()?, word.starts_with('i')))
    };
    let (bits, signed) = name.split('_').find_map(typed).expect("each name has a type");
    let bytes = bits / 8;
    let part = has("d16").then(|| if has("hi") { Part::High } else { Part::Low });
    let pair_stride = has("2addr").then(|| if has("stride64") { 64 * bytes } else { bytes });
    t.insert(key, name, Action::Transfer(Transfer { space, motion, bytes, signed, part, pair_stride }));
}

fn atomics(t: &mut Table) {
    type Update = fn(u64, [u64; 2]) -> u64;
    // Each has its name and type, then its numbers in global memory, in LDS, and in LDS with a result.
    let updates: [(&str, &str, [u32; 3], Update); 12] = [
        ("add", "u32", [53, 0, 32], |old, [data, _]| old.wrapping_add(data)),
        ("sub", "u32", [54, 1, 33], |old, [data, _]| old.wrapping_sub(data)),
        ("min", "i32", [56, 5, 37], |old, [data, _]| (old as i32).min(data as i32).encode()),
        ("max", "i32", [58, 6, 38], |old, [data, _]| (old as i32).max(data as i32).encode()),
        ("min", "u32", [57, 7, 39], |old, [data, _]| old.min(data)),
        ("max", "u32", [59, 8, 40], |old, [data, _]| old.max(data)),
        ("and", "b32", [60, 9, 41], |old, [data, _]| old & data),
        ("or", "b32", [61, 10, 42], |old, [data, _]| old | data),
        ("xor", "b32", [62, 11, 43], |old, [data, _]| old ^ data),
        ("add", "u64", [67, 64, 96], |old, [data, _]| old.wrapping_add(data)),
        ("add", "f32", [86, 21, 121], |old, [data, _]| (f32::decode(old) + f32::decode(data)).encode()),
        ("cmpswap", "b32", [52, 16, 48], |old, [new, expected]| if old == expected { new } else { old }),
    ];
    for (name, suffix, [global, lds, returning], update) in updates {
        let data = if name == "cmpswap" { 2 } else { 1 };
        let motion = |returns| Motion::Atomic { update, data, returns };
        add(t, GLOBAL + global, &format!("global_atomic_{name}_{suffix}"), Space::Global, motion(false));
        let name = name.replace("swap", "store");
        add(t, DS + lds, &format!("ds_{name}_{suffix}"), Space::Lds, motion(false));
        add(t, DS + returning, &format!("ds_{name}_rtn_{suffix}"), Space::Lds, motion(true));
    }
    let swap = |returns| Motion::Atomic { update: |_, [new, _]| new, data: 1, returns };
    add(t, GLOBAL + 51, "global_atomic_swap_b32", Space::Global, swap(false));
    add(t, DS + 45, "ds_storexchg_rtn_b32", Space::Lds, swap(true));
}
