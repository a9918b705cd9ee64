//! What a dispatch starts with, what it reports, and how it fails.

use std::cell::Cell;

use hcq_amdgpu::Chip;
use hcq_mock::rdna::Dispatch;
use hcq_mock::shader::{Access, Cause, Execution, Fault, Hazards, PAGE_SIZE, Protection};
use hcq_test_support::{Outcome, Trial, trials};
use object::{Object, ObjectSection};

use crate::encodings::assemble;
use crate::machine::Machine;

pub fn trials() -> Vec<Trial> {
    trials![
        an_unknown_instruction_is_named,
        an_unmapped_address_is_named_and_nothing_is_stored,
        a_store_to_a_read_only_page_faults,
        an_idle_lane_may_hold_any_address,
        a_jump_out_of_the_code_faults,
        an_endless_kernel_can_be_cancelled,
        a_wave_may_spin_until_another_releases_it,
        registers_lds_and_scratch_are_limited,
        impossible_launches_are_refused,
        ids_come_in_the_registers_of_each_generation,
        the_footprint_is_exact_and_shows_a_missing_barrier,
    ]
}

/// A kernel whose buffer of one page is in `s[2:3]`, and in which `v1` is 4 times the lane's number.
struct Bench {
    machine: Machine,
    dispatch: Dispatch,
    buffer: u64,
}

/// The bytes before a test's own code.
const PROLOGUE: u64 = 12;

impl Bench {
    fn on(chip: Chip, source: &str) -> Outcome<Self> {
        let source = format!("s_load_b64 s[2:3], s[0:1]\nv_lshlrev_b32 v1, 2, v0\n{source}\ns_endpgm");
        let bytes = assemble(chip, &source.replace("; ", "\n"))?;
        let code = object::File::parse(&*bytes).unwrap().section_by_name(".text").unwrap().data().unwrap();
        let mut machine = Machine::default();
        let buffer = machine.map(&[0; PAGE_SIZE], Protection::ReadWrite);
        Ok(Self { dispatch: machine.launch(chip, code, &[buffer]), machine, buffer })
    }

    fn new(source: &str) -> Outcome<Self> {
        Self::on(Chip::Gfx1201, source)
    }

    fn run(&mut self) -> Result<Execution, Fault> {
        self.dispatch.run(&mut self.machine, &|| false)
    }

    fn words(&self) -> Vec<u32> {
        self.machine.buffer(self.buffer).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    fn page_fault(&mut self) -> (u64, Access) {
        let Cause::Memory(fault) = self.run().unwrap_err().cause else { panic!("no page fault") };
        (fault.address, fault.access)
    }
}

fn an_unknown_instruction_is_named() -> Outcome {
    let mut bench = Bench::new("v_cubeid_f32 v0, v0, v0, v0")?;
    let cause = Cause::UnknownInstruction(vec![0xd60c_0000, 0x0402_0100]);
    assert_eq!(bench.run().unwrap_err(), Fault { pc: bench.dispatch.entry + PROLOGUE, group: [0; 3], cause });
    Ok(())
}

fn an_unmapped_address_is_named_and_nothing_is_stored() -> Outcome {
    let mut bench =
        Bench::new("global_store_b32 v1, v1, s[2:3]; global_load_b64 v[2:3], v1, s[2:3] offset:4000")?;
    assert_eq!(bench.page_fault(), (bench.buffer + 4096, Access::Read));
    assert_eq!(bench.run().unwrap_err().pc, bench.dispatch.entry + PROLOGUE + 12);
    assert_eq!(bench.words(), [0; 1024]);
    Ok(())
}

fn a_store_to_a_read_only_page_faults() -> Outcome {
    let mut bench = Bench::new("s_getpc_b64 s[2:3]; global_store_b8 v1, v1, s[2:3]")?;
    assert_eq!(bench.page_fault(), (bench.dispatch.entry + PROLOGUE + 4, Access::Write));
    Ok(())
}

fn an_idle_lane_may_hold_any_address() -> Outcome {
    let mut bench = Bench::new(
        "v_lshlrev_b32 v2, 20, v0; s_mov_b32 exec_lo, 1; global_load_b32 v1, v2, s[2:3]; ds_load_b32 v3, v2
        s_mov_b32 exec_lo, 3; global_store_b32 v1, v1, s[2:3]",
    )?;
    bench.dispatch.rsrc2 |= 1 << 15;
    bench.run().unwrap();
    assert_eq!(bench.words()[..3], [0, 4, 0]);
    Ok(())
}

fn a_jump_out_of_the_code_faults() -> Outcome {
    let mut bench = Bench::new("s_branch 2000")?;
    assert_eq!(bench.page_fault(), (bench.dispatch.entry + PROLOGUE + 8004, Access::Read));
    assert_eq!(Bench::new("s_code_end")?.run().unwrap_err().cause, Cause::Trap);
    Ok(())
}

fn an_endless_kernel_can_be_cancelled() -> Outcome {
    for (source, groups, offset) in [("again: s_branch again", 1, PROLOGUE), ("", u32::MAX, 0)] {
        let mut bench = Bench::new(source)?;
        bench.dispatch.groups = [groups; 3];
        let questions = Cell::new(0);
        let cancelled = || questions.replace(questions.get() + 1) == 3;
        let fault = bench.dispatch.run(&mut bench.machine, &cancelled).unwrap_err();
        assert_eq!((fault.cause, fault.pc), (Cause::Cancelled, bench.dispatch.entry + offset));
    }
    Ok(())
}

fn a_wave_may_spin_until_another_releases_it() -> Outcome {
    let mut bench = Bench::new(
        "global_store_b32 v1, v0, s[2:3]
        again: s_load_b32 s4, s[2:3], 252; s_cmp_eq_u32 s4, 63; s_cbranch_scc0 again",
    )?;
    bench.dispatch.group_size = [64, 1, 1];
    bench.run().unwrap();
    assert_eq!(bench.words()[..64], Vec::from_iter(0..64));
    Ok(())
}

fn registers_lds_and_scratch_are_limited() -> Outcome {
    for (source, resource, needed, given) in [
        ("v_lshlrev_b64 v[7:8], 1, v[0:1]", "vector registers", 9, 8),
        ("ds_store_b32 v1, v0 offset:388", "bytes of LDS", 516, 512),
        ("scratch_load_b32 v0, off, off offset:8", "bytes of scratch for each lane", 12, 8),
    ] {
        let mut bench = Bench::new(source)?;
        bench.dispatch.rsrc2 |= 1 << 15 | 1;
        bench.dispatch.tmpring_size = 1 << 12 | 1;
        assert_eq!(bench.run().unwrap_err().cause, Cause::Overrun { resource, needed, given });
    }
    Ok(())
}

fn impossible_launches_are_refused() -> Outcome {
    let Bench { mut machine, dispatch, .. } = Bench::new("")?;
    for (wrong, reason) in [
        (Dispatch { group_size: [32, 0, 1], ..dispatch }, "1 to 1024 threads"),
        (Dispatch { group_size: [u32::MAX; 3], ..dispatch }, "1 to 1024 threads"),
        (Dispatch { rsrc2: 129 << 15, ..dispatch }, "LDS, not 66048"),
        (Dispatch { rsrc2: 17 << 1, ..dispatch }, "17 user registers"),
        (Dispatch { rsrc1: 0, ..dispatch }, "float mode 0x0"),
    ] {
        let message = wrong.run(&mut machine, &|| false).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    Ok(())
}

fn ids_come_in_the_registers_of_each_generation() -> Outcome {
    // Each thread of the last workgroup stores its group's ids at an address made of its own.
    let store = "v_bfe_u32 v1, v0, 0, 10; v_bfe_u32 v2, v0, 10, 10; v_bfe_u32 v3, v0, 20, 10
        v_mad_u32_u24 v2, v3, 3, v2; v_mad_u32_u24 v1, v2, 5, v1; v_lshlrev_b32 v1, 3, v1
        v_mov_b32 v2, s4; v_mov_b32 v3, s5; global_store_b64 v1, v[2:3], s[2:3]";
    for (chip, ids) in [
        (Chip::Gfx1100, "s_mov_b32 s4, s13; s_pack_ll_b32_b16 s5, s14, s15"),
        (Chip::Gfx1201, "s_mov_b32 s4, ttmp9; s_mov_b32 s5, ttmp7"),
    ] {
        let mut bench = Bench::on(chip, &format!("{ids}; {store}"))?;
        bench.dispatch.rsrc2 = 13 << 1 | 0b111 << 7 | 2 << 11;
        (bench.dispatch.groups, bench.dispatch.group_size) = ([2, 3, 4], [5, 3, 3]);
        bench.run().unwrap();
        assert_eq!(bench.words()[..92], [[1, 0x3_0002].repeat(45), vec![0, 0]].concat());
    }
    Ok(())
}

fn the_footprint_is_exact_and_shows_a_missing_barrier() -> Outcome {
    let mut writer = Bench::new("s_mov_b32 exec_lo, 0xb; global_store_b32 v1, v0, s[2:3] offset:200")?;
    let Execution { footprint: written, counts, .. } = writer.run().unwrap();
    let buffer = writer.buffer;
    assert_eq!(Vec::from_iter(written.writes()), [buffer + 200..buffer + 208, buffer + 212..buffer + 216]);
    assert_eq!((counts.instructions, counts.bytes_written), (5, 12));

    let read = |offset| -> Outcome<_> {
        Ok(Bench::new(&format!("global_load_u8 v0, v1, s[2:3] offset:{offset}"))?.run().unwrap().footprint)
    };
    let mut hazards = Hazards::default();
    hazards.dispatch(1, &written).unwrap();
    hazards.dispatch(2, &read(75)?).unwrap();
    let hazard = hazards.dispatch(3, &read(79)?).unwrap_err();
    assert_eq!(
        (hazard.address, hazard.earlier, hazard.later),
        (buffer + 203, (1, Access::Write), (3, Access::Read))
    );
    hazards.barrier();
    hazards.dispatch(3, &read(79)?).unwrap();
    Ok(())
}
