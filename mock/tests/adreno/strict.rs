//! Takes one thing out of the driver's traffic, or spoils it, and expects the mock to notice.

use hcq_kgsl::a6xx::*;
use hcq_kgsl::shader::{Parameter, Shader};
use hcq_kgsl::{Command, Errno, Error, Format, Image, Reset, type4_header, type7_header};
use hcq_mock::Rule;
use hcq_mock::adreno::rules::*;
use hcq_test_support::{Outcome, Trial, trials};

use crate::raw::{INTOLERANT, Raw};
use crate::spy::{Edit, Spy};
use crate::{assert_mentions, contents, copy, exec, filled, idle_kernel, run};

pub fn trials() -> Vec<Trial> {
    trials![
        each_omission_breaks_its_rule,
        each_wrong_value_breaks_its_rule,
        no_register_survives_a_submission,
        any_flipped_bit_of_a_header_is_noticed,
        the_gpus_cache_is_stale_without_an_invalidation,
        a_kernels_writes_stay_in_the_cache_without_a_flush,
        a_freed_or_overrun_buffer_faults,
        an_unknown_instruction_is_a_fault,
    ]
}

/// Runs two dependent copies, and a long kernel with private memory that binds their result as a texture.
/// Returns the rule that this breaks.
fn outcome(edit: Edit) -> Option<Rule> {
    let (spy, device) = Spy::open("");
    let [a, b, c] = [1, 0, 0].map(|byte| filled(&device, &[byte; 1024]));
    let parameters = vec![Parameter::Image { texture: Some(0), uav: None }];
    let shader = Shader { private_bytes: 100, parameters, ..idle_kernel(65 * 128) };
    let image = Image { format: Format::Rgba32Float, width: 64, height: 1, pitch: 1024 };
    let program = device.load(shader, [64, 1, 1], &[image]).unwrap();
    spy.log().edit = Some(edit);
    let last = exec(&program, &[c.address()], [1; 3]);
    let finished = run(&device, &[copy(&b, &a), Command::Barrier, copy(&c, &b), Command::Barrier, last]);
    assert_eq!(finished.err(), spy.broken_rule().map(|_| Error::Lost(Reset::Guilty)));
    spy.broken_rule()
}

/// Removes the packets of a register or opcode, but for the first few.
fn omit(wanted: u32, spared: usize) -> Edit {
    let mut seen = 0;
    Box::new(move |code, _| {
        seen += usize::from(code == wanted);
        code != wanted || seen <= spared
    })
}

fn each_omission_breaks_its_rule() -> Outcome {
    assert_eq!(outcome(Box::new(|_, _| true)), None);
    for (code, spared, rule) in [
        (CP_WAIT_FOR_IDLE, 2, MISSING_BARRIER),
        (CP_SET_MARKER, 0, BAD_STATE),
        (CP_LOAD_STATE6_FRAG, 0, SHADER_FAULT),
        (SP_UPDATE_CNTL, 0, STALE_STATE),
        (SP_UPDATE_CNTL, 2, STALE_STATE),
        (SP_PS_INSTR_SIZE, 0, LONG_PROGRAM),
        (SP_MODE_CNTL, 0, UNSET_REGISTER),
        (SP_CS_CNTL_0, 0, UNSET_REGISTER),
        (SP_CS_NDRANGE_0, 0, UNSET_REGISTER),
        (SP_CS_TEXMEMOBJ_BASE, 0, UNSET_REGISTER),
        (TPL1_CS_BORDER_COLOR_BASE, 0, UNSET_REGISTER),
    ] {
        assert_eq!(outcome(omit(code, spared)), Some(rule), "without {code:#x}");
    }
    assert_eq!(
        outcome(Box::new(|code, payload| code != CP_EVENT_WRITE || *payload != [DEBUG_LABEL])),
        Some(LONG_PROGRAM)
    );
    assert_eq!(
        outcome(Box::new(|code, payload| code != CP_EVENT_WRITE || payload.len() == 1)),
        Some(MISSING_FLUSH)
    );
    Ok(())
}

fn each_wrong_value_breaks_its_rule() -> Outcome {
    for (wanted, index, flipped, rule) in [
        (TPL1_DBG_ECO_CNTL, 0, 0x8000, TEXTURE_ECO),
        (TPL1_MODE_CNTL, 0, 3, BAD_STATE),
        (SP_CS_NDRANGE_0, 1, 1, BAD_STATE),
        (SP_CS_CNTL_0, 0, 1 << 20, BAD_STATE),
        (SP_CS_CNTL_0, 0, 56 << 7, BAD_STATE),
        (SP_CS_CONFIG, 0, 1 << 8, BAD_STATE),
        (SP_REG_PROG_ID_0, 4, 1, CONSTANT_LENGTH),
        (SP_CS_PVT_MEM_STACK_OFFSET, 0, 1, PRIVATE_UNITS),
        (SP_CS_INSTR_SIZE, 0, 1 << 20, PAGE_FAULT),
    ] {
        let flip = move |code, payload: &mut [u32]| {
            if code == wanted {
                payload[index] ^= flipped;
            }
            true
        };
        assert_eq!(outcome(Box::new(flip)), Some(rule), "word {index} of {wanted:#x}");
    }
    Ok(())
}

fn no_register_survives_a_submission() -> Outcome {
    let (spy, device) = Spy::open("");
    let [a, b] = [1, 0].map(|byte| filled(&device, &[byte; 64]));
    spy.log().edit = Some(omit(SP_CS_USIZE, 1));
    assert_eq!([(); 2].map(|()| run(&device, &[copy(&b, &a)])), [Ok(()), Err(Error::Lost(Reset::Guilty))]);
    assert_mentions(spy.mock.complaints().first().unwrap(), "has not written SP_CS_USIZE (0xaa00)");
    Ok(())
}

fn any_flipped_bit_of_a_header_is_noticed() -> Outcome {
    for header in [type4_header(SP_CS_TSIZE, 1), type7_header(CP_SET_MARKER, 1)] {
        for flipped in (0..32).map(|bit| 1 << bit).chain([0]) {
            let raw = Raw::new("");
            let outcome = raw.run(raw.context(INTOLERANT).unwrap(), &[header ^ flipped, 8]);
            let broken = raw.0.complaints().first().map(|complaint| complaint.rule);
            let expected =
                if flipped == 0 { (Ok(()), None) } else { (Err(Errno::EDEADLK), Some(BAD_PACKET)) };
            assert_eq!((outcome, broken), expected, "{header:#x} ^ {flipped:#x}");
        }
    }
    Ok(())
}

fn the_gpus_cache_is_stale_without_an_invalidation() -> Outcome {
    for (options, invalidates, seen) in [("", true, 2), ("", false, 1), ("coherent", false, 2)] {
        let (spy, device) = Spy::open(options);
        let [source, target] = [1, 0].map(|byte| filled(&device, &[byte; 64]));
        spy.log().edit = Some(Box::new(move |_, payload| invalidates || *payload != [CACHE_INVALIDATE]));
        run(&device, &[copy(&target, &source)]).unwrap();
        source.write(0, &[2; 64]).unwrap();
        run(&device, &[copy(&target, &source)]).unwrap();
        assert_eq!(contents(&target), [seen; 64]);
    }
    Ok(())
}

/// The GPU's own wait sees a word that a kernel wrote only once that has been flushed.
fn a_kernels_writes_stay_in_the_cache_without_a_flush() -> Outcome {
    for (barrier, arrives) in [(Command::MemoryBarrier, true), (Command::Barrier, false)] {
        let (_, device) = Spy::open("");
        let [source, target] = [1, 0].map(|byte| filled(&device, &[byte; 4]));
        let steps = [copy(&target, &source), barrier, Command::Wait { address: target.address(), value: 1 }];
        let timeout = if arrives { crate::TIMEOUT } else { crate::TIMEOUT / 300 };
        assert_eq!(device.wait(crate::submit(&device, &steps).unwrap(), timeout).is_ok(), arrives);
        assert_eq!(contents(&target), [u8::from(arrives); 4]);
    }
    Ok(())
}

fn a_freed_or_overrun_buffer_faults() -> Outcome {
    for freed in [true, false] {
        let (spy, device) = Spy::open("");
        let [source, target] = [8192, 4096].map(|size| filled(&device, &vec![1; size]));
        let address = target.address() + if freed { 0 } else { 4096 };
        // Encoding allocates, and would be free to take the address of a buffer that is gone.
        let batch = crate::encode(&device, &[copy(&target, &source)]);
        let _kept = (!freed).then_some(target);
        let mark = device.submit(&batch, crate::TIMEOUT).unwrap();
        assert_eq!(device.wait(mark, crate::TIMEOUT), Err(Error::Lost(Reset::Guilty)));
        assert_eq!(spy.broken_rule(), Some(PAGE_FAULT));
        assert_mentions(spy.mock.complaints().first().unwrap(), &format!("write of {address:#x}"));
    }
    Ok(())
}

fn an_unknown_instruction_is_a_fault() -> Outcome {
    let (spy, device) = Spy::open("");
    let program = device.load(Shader { code: vec![0xff; 128], ..idle_kernel(128) }, [1; 3], &[]).unwrap();
    assert_eq!(run(&device, &[exec(&program, &[], [1; 3])]), Err(Error::Lost(Reset::Guilty)));
    assert_eq!(spy.broken_rule(), Some(SHADER_FAULT));
    Ok(())
}
