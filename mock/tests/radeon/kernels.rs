//! Dispatches, caches and barriers, with a kernel that copies one word.

use hcq_amdgpu::halves;
use hcq_mock::radeon::Engine::{Compute, Copy};
use hcq_mock::radeon::rules::*;
use hcq_test_support::Trial;

use crate::rig::pm4::{self, ALL_CACHES, FLUSH_HDP, PARTIAL_FLUSH, acquire};
use crate::rig::{DATA, Fallible, Rig, breach, cached, sdma, test};

const CODE: u64 = 0x600_0000;
/// For gfx12: `v_mov_b32 v0, 0`, a load from `s[0:1]`, `s_wait_loadcnt 0`, a store to `s[2:3]` and `s_endpgm`.
pub const COPY_WORD: &[u32] =
    &[0x7E00_0280, 0xEE05_0000, 1, 0, 0xBFC0_0000, 0xEE06_8002, 0x80_0000, 0, 0xBFB0_0000];
pub const A: u64 = DATA;
pub const B: u64 = DATA + 0x100;
const C: u64 = DATA + 0x200;

const GLI_INV: u32 = 1 << 0;
const GLK_INV: u32 = 1 << 7;
const GLV_INV: u32 = 1 << 8;
const GL2_INV: u32 = 1 << 14;
const GL2_WB: u32 = 1 << 15;

pub fn all() -> Vec<Trial> {
    vec![
        test("kernels::a_chain_with_every_flush_passes", chain),
        breach("read_after_write", "", MISSING_BARRIER, "earlier kernel", |rig| {
            load(rig, COPY_WORD)?;
            rig.run(Compute, &[&launch(B, A), &acquire(ALL_CACHES), &launch(C, B)])
        }),
        breach("streamed_input", "", MISSING_HDP_FLUSH, "a kernel reads VRAM at 0x5000000", |rig| {
            load(rig, COPY_WORD)?;
            rig.write(A, &[8])?;
            rig.run(Compute, &[&acquire(ALL_CACHES), &launch(B, A)])
        }),
        breach("host_reads_l2", "", MISSING_WRITEBACK, "the host", |rig| {
            load(rig, COPY_WORD)?;
            rig.run(Compute, &[&launch(B, A), PARTIAL_FLUSH, &acquire(ALL_CACHES & !GL2_WB)])?;
            rig.read(B).map(drop)
        }),
        breach("sdma_reads_l2", "", MISSING_WRITEBACK, "SDMA", |rig| {
            load(rig, COPY_WORD)?;
            rig.run(Compute, &[&launch(B, A)])?;
            rig.run(Copy, &[&sdma::copy(cached(C), cached(B), 4)])
        }),
        breach("scalar", "", STALE_CACHE, "GLK_INV", |rig| rewrite(rig, A, GLK_INV)),
        breach("vector", "", STALE_CACHE, "GLV_INV", |rig| rewrite(rig, A, GLV_INV)),
        breach("l2", "", STALE_CACHE, "GL2_INV", |rig| rewrite(rig, A, GL2_INV)),
        breach("instructions", "", STALE_CACHE, "GLI_INV", |rig| rewrite(rig, CODE + 12, GLI_INV)),
        breach("null_pointer", "", PAGE_FAULT, "in the kernel at", |rig| {
            load(rig, COPY_WORD)?;
            rig.run(Compute, &[&launch(B, 1 << 43)])
        }),
        breach("garbage", "", UNKNOWN_INSTRUCTION, "ffffffff", |rig| {
            load(rig, &[!0; 4])?;
            rig.run(Compute, &[&launch(B, A)])
        }),
        breach("no_program", "", BAD_DISPATCH, "PGM_LO", |rig| {
            rig.run(Compute, &[&pm4::packet(0x15, &[1, 1, 1, 0x8005])])
        }),
        breach("wave64", "", BAD_DISPATCH, "0x5", |rig| {
            rig.run(Compute, &[&pm4::packet(0x15, &[1, 1, 1, 5])])
        }),
    ]
}

/// Writes the code, and 7 at the first word of data, and sets the registers that all launches share.
pub fn load(rig: &mut Rig, code: &[u32]) -> Fallible {
    rig.write(CODE, code)?;
    rig.write(A, &[7])?;
    let set = |first: u32, values: &[u32]| pm4::packet(0x76, &[&[first], values].concat());
    let (program, resources) = (set(0x20C, &halves(cached(CODE) >> 8)), set(0x212, &[0x400F_0000, 4 << 1]));
    rig.run(Compute, &[FLUSH_HDP, &program, &resources, &set(0x228, &[0]), &set(0x207, &[1, 1, 1])])
}

pub fn launch(destination: u64, source: u64) -> Vec<u32> {
    let arguments = [[0x240].as_slice(), &halves(cached(source)), &halves(cached(destination))].concat();
    [pm4::packet(0x76, &arguments), pm4::packet(0x15, &[1, 1, 1, 0x8005])].concat()
}

/// Has SDMA rewrite a word between two launches, which have every invalidation between them but one.
fn rewrite(rig: &mut Rig, offset: u64, left_out: u32) -> Fallible {
    load(rig, COPY_WORD)?;
    rig.run(Compute, &[&launch(B, A), PARTIAL_FLUSH])?;
    rig.run(Copy, &[&sdma::fence(cached(offset), 0)])?;
    rig.run(Compute, &[&acquire(ALL_CACHES & !left_out), &launch(C, A)])
}

fn chain() {
    let rig = &mut Rig::new("gfx1200,late=5");
    load(rig, COPY_WORD).unwrap();
    let barrier = [PARTIAL_FLUSH, &acquire(ALL_CACHES)].concat();
    rig.run(Compute, &[&launch(B, A), &launch(B + 4, A), &barrier, &launch(C, B), &barrier]).unwrap();
    assert_eq!(rig.read(C).unwrap(), 7);
    rewrite(rig, A, 0).unwrap();
    rig.run(Compute, &[&barrier]).unwrap();
    assert_eq!(rig.read(C).unwrap(), 0);
    assert_eq!(rig.radeon.counts().dispatches, 5);
}
