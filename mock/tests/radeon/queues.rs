//! Rings, doorbells, packets and page tables.

use hcq_amdgpu::bus::Bar;
use hcq_amdgpu::{Caching, halves};
use hcq_mock::radeon::Engine::{Compute, Copy};
use hcq_mock::radeon::Step;
use hcq_mock::radeon::rules::*;
use hcq_test_support::Trial;

use crate::rig::{DATA, Fallible, RING_WORDS, Rig, SIGNAL, breach, cached, pm4, sdma, test, uncached};

const UNMAPPED: u64 = 0x3000_0000_0000;
const GC_INVALIDATE_REQUEST: u32 = 0x2_1260 + 0x1658;
const NO_OP: u32 = 0xFFFF_1000;

pub fn all() -> Vec<Trial> {
    vec![
        breach("low_only", "", HALF_DOORBELL, "low half of doorbell 0x18", |rig| {
            rig.ring(Compute, &[0])?;
            rig.read(SIGNAL).map(drop)
        }),
        breach("high_only", "", HALF_DOORBELL, "high half", |rig| {
            rig.bus().write(Bar::Doorbells, 0x804, &[0])
        }),
        breach("wrong_index", "", LOST_DOORBELL, "0x20", |rig| {
            rig.bus().write(Bar::Doorbells, 0x20, &[0, 0])
        }),
        breach("not_published", "", STALE_WRITE_POINTER, "in memory is 0x1", |rig| {
            rig.submit(Compute, &[&[NO_OP]])?;
            let pointer = rig.append(Compute, &[NO_OP])?;
            rig.ring(Compute, &pointer)
        }),
        breach("backwards", "", STALE_WRITE_POINTER, "from 0x4 to 0x0", |rig| {
            rig.submit(Copy, &[&[0]])?;
            rig.publish(Copy, [0, 0])?;
            rig.ring(Copy, &[0, 0])
        }),
        breach("more_than_a_lap", "late=1", RING_OVERRUN, "300 words", |rig| {
            (0..3).try_for_each(|_| rig.submit(Compute, &[&[NO_OP; 100]]))
        }),
        breach("overwritten", "late=1", RING_OVERRUN, "overwritten", |rig| {
            rig.submit(Copy, &[&[0; 200]])?;
            rig.append(Copy, &[6; 100]).map(drop)
        }),
        breach("unknown_opcode", "", BAD_PACKET, "opcode", |rig| {
            rig.run(Compute, &[&pm4::packet(0x2D, &[0, 0])])
        }),
        breach("unknown_header", "", BAD_PACKET, "header", |rig| rig.run(Copy, &[&[0xFF]])),
        breach("cut_short", "", BAD_PACKET, "cut short", |rig| rig.submit(Copy, &[&[1, 0, 0]])),
        breach("across_the_end", "", BAD_PACKET, "end of the ring", |rig| {
            rig.run(Copy, &[&[0; RING_WORDS as usize - 6]])?;
            rig.run(Copy, &[])
        }),
        breach("unmapped", "", PAGE_FAULT, "Write access to 0x300000000000", |rig| {
            rig.run(Copy, &[&sdma::fence(UNMAPPED, 1)])
        }),
        breach("past_the_end_of_a_mapping", "", PAGE_FAULT, "0x300000200000", |rig| {
            map(rig)?;
            rig.run(Copy, &[&sdma::copy(uncached(0x600_0000), UNMAPPED + 0x1F_FFFC, 8)])
        }),
        breach("read_only", "", PAGE_FAULT, "does not allow", |rig| {
            use_entry(rig, |entry| entry & !(1 << 6))
        }),
        breach("no_leaf_flag", "", BAD_PAGE_TABLE, "on the way", |rig| {
            use_entry(rig, |entry| entry & !(1 << 63))
        }),
        breach("memory_controller_address", "", BAD_PAGE_TABLE, "beyond VRAM", |rig| {
            use_entry(rig, |entry| entry + 0x80_0000_0000)
        }),
        breach("fragment_too_large", "", BAD_PAGE_TABLE, "fragment", |rig| {
            use_entry(rig, |entry| entry & !(0x1F << 7) | 10 << 7)
        }),
        breach("mapped_without_invalidation", "", STALE_TLB, "GC hub", |rig| {
            rig.run(Copy, &[])?;
            rig.radeon.drop_steps(|step| matches!(step, Step::Write { address: GC_INVALIDATE_REQUEST, .. }));
            map(rig)?;
            rig.run(Copy, &[&sdma::fence(UNMAPPED, 1)])
        }),
        breach("copy_of_streamed_words", "", MISSING_HDP_FLUSH, "SDMA", |rig| {
            rig.write(DATA, &[1])?;
            rig.run(Copy, &[&sdma::copy(uncached(DATA + 4), uncached(DATA), 4)])
        }),
        test("queues::rings_wrap_and_wait_for_each_other", ping_pong),
        test("queues::late_work_waits_for_a_repeated_poll", late_schedule),
        test("queues::fills_copies_writes_and_indirect_buffers", data_packets),
    ]
}

fn map(rig: &mut Rig) -> Fallible {
    rig.gpu.map(UNMAPPED, DATA..DATA + (2 << 20), Caching::Cached).unwrap();
    Ok(())
}

/// Maps one large page, changes its entry behind the back of the caches, and writes through it.
fn use_entry(rig: &mut Rig, change: fn(u64) -> u64) -> Fallible {
    map(rig)?;
    let entry_at = |place| {
        let mut bytes = [0; 8];
        rig.radeon.read_vram(place, &mut bytes);
        u64::from_le_bytes(bytes)
    };
    let table_of = |entry: u64| entry & 0xFFFF_FFFF_F000;
    let place = table_of(entry_at(table_of(entry_at(32 * 8))));
    assert_eq!(table_of(entry_at(place)), DATA);
    rig.radeon.write_vram(place, &change(entry_at(place)).to_le_bytes());
    rig.run(Copy, &[&sdma::fence(UNMAPPED, 1)])
}

fn ping_pong() {
    for options in ["", "late=1", "late=2"] {
        let rig = &mut Rig::new(&format!("gfx1200,{options}"));
        let word = uncached(DATA);
        rig.write(DATA, &[0]).unwrap();
        for round in (0..100).step_by(2) {
            rig.submit(Copy, &[&sdma::poll(word, round + 1), &sdma::fence(word, round + 2), &[0; 6]])
                .unwrap();
            rig.run(Compute, &[&pm4::release(word, round + 1), &pm4::wait(word, round + 2)]).unwrap();
            assert_eq!(rig.read(DATA).unwrap(), round + 2);
        }
    }
}

fn late_schedule() {
    let rig = &mut Rig::new("gfx1200,late=1");
    let fences: Vec<_> = (1..=2).flat_map(|value| sdma::fence(uncached(SIGNAL), value)).collect();
    rig.submit(Copy, &[&fences]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    assert_eq!(rig.read(SIGNAL).unwrap(), 0);
    let mut polls = std::iter::repeat_with(|| rig.read(SIGNAL).unwrap()).take(10_000);
    assert_eq!(polls.find(|&value| value != 0), Some(1));
    assert_eq!(polls.find(|&value| value != 1), Some(2));
}

fn data_packets() {
    let rig = &mut Rig::new("gfx1100");
    let at = |offset| halves(cached(DATA + offset));
    let ([low, high], far) = (at(0), 8 << 30);
    let fill = |offset, value, len: u32| [[0x8000_000B].as_slice(), &at(offset), &[value, len - 1]].concat();
    let write = [[2].as_slice(), &at(4), &[1, 7, 8]].concat();
    let copy = sdma::copy(cached(DATA + 13), cached(DATA + far + 1), 2);
    rig.run(Copy, &[&fill(0, 0, 1 << 30), &fill(far, 0x0403_0201, 8), &write, &copy]).unwrap();

    let through_l2 = pm4::packet(0x50, &[0xE030_0000, low + 4, high, low + 16, high, 8]);
    let commands =
        [pm4::packet(0x37, &[0x500, low, high, 9]), through_l2, pm4::acquire(pm4::ALL_CACHES)].concat();
    rig.write(DATA + 0x1000, &commands).unwrap();
    rig.run(Compute, &[&pm4::packet(0x3F, &[low + 0x1000, high, 1 << 23 | commands.len() as u32])]).unwrap();
    let mut words = [0; 7];
    rig.bus().read(Bar::Vram, DATA, &mut words).unwrap();
    assert_eq!(words, [9, 7, 8, 0x03_0200, 7, 8, 0]);
}
