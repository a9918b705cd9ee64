//! Each safeguard is in the traffic, and without it the mock objects.

use hcq::conformance::kernels;
use hcq::{Error, FaultKind};
use hcq_mock::Rule;
use hcq_mock::radeon::{Engine, Step, rules};
use hcq_test_support::Outcome;

use self::Packet::*;
use crate::counts::Frames;
use crate::rig::{CHIPS, Rig};

/// The packets that matter here, told apart by AMD's opcodes and cache-control bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Packet {
    ComputeWait,
    HdpFlush,
    InvalidateAll,
    InvalidateAboveL2,
    Dispatch,
    PartialFlush,
    SignalWithWriteBack,
    CopyWait,
    MarkerPoll,
    Copy,
    Write,
    CopySignal,
}

fn packet(step: &Step) -> Option<Packet> {
    let Step::Packet { engine, words } = step else { return None };
    let [copy_opcode, compute_opcode, ..] = words[0].to_le_bytes();
    Some(match (engine, compute_opcode, copy_opcode) {
        (Engine::Compute, 0x3C, _) if words[1] & 1 << 4 == 0 => HdpFlush,
        (Engine::Compute, 0x3C, _) => ComputeWait,
        (Engine::Compute, 0x58, _) if words[7] == 0xC3F1 => InvalidateAll,
        (Engine::Compute, 0x58, _) if words[7] == 0x3F0 => InvalidateAboveL2,
        (Engine::Compute, 0x15, _) => Dispatch,
        (Engine::Compute, 0x46, _) => PartialFlush,
        (Engine::Compute, 0x49, _) if words[1] & 1 << 21 != 0 => SignalWithWriteBack,
        (Engine::Copy, _, 8) if words[3] >> 24 == 0x51 => MarkerPoll,
        (Engine::Copy, _, 8) => CopyWait,
        (Engine::Copy, _, 1) => Copy,
        (Engine::Copy, _, 2) => Write,
        (Engine::Copy, _, 5) => CopySignal,
        _ => return None,
    })
}

/// tinygrad surrounds a launch, an upload and a download with these same packets.
pub fn a_frame_keeps_every_safeguard() -> Outcome {
    let rig = Rig::new("gfx1200,late=1");
    let mut frames = Frames::new(&rig);
    frames.run(0).unwrap();
    rig.radeon.start_log();
    frames.run(1).unwrap();
    rig.radeon.between_frames().unwrap();
    let log = rig.radeon.take_log();
    let on = |wanted| -> Vec<_> {
        let steps =
            log.iter().filter(|step| matches!(step, Step::Packet { engine, .. } if *engine == wanted));
        steps.filter_map(packet).collect()
    };

    let mut compute = vec![ComputeWait, HdpFlush, InvalidateAll];
    compute.extend([Dispatch, PartialFlush, InvalidateAboveL2].repeat(98));
    compute.extend([Dispatch, Dispatch, PartialFlush, SignalWithWriteBack]);
    assert_eq!(on(Engine::Compute), compute);
    let (upload, download) =
        ([CopyWait, MarkerPoll, Copy, Write, CopySignal], [CopyWait, Copy, CopySignal, Write]);
    assert_eq!(on(Engine::Copy), [&upload[..], &download].concat());
    rig.finish()
}

/// Two rounds of an upload, two dependent launches and a download.
fn work(rig: &Rig) -> hcq::Result<()> {
    let (accumulate, device) = (rig.program(kernels::accumulate), &rig.device);
    let (sum, term) = (device.buffer(1024)?, device.buffer(1024)?);
    for (value, expected) in [(1, 2), (5, 12)] {
        term.write(0, &[value; 1024])?;
        let mut queue = device.queue();
        queue
            .exec(&accumulate, [4, 1, 1], [&sum, &term])
            .exec(&accumulate, [4, 1, 1], [&sum, &term])
            .submit()?;
        assert_eq!(sum.to_vec()?, [expected; 1024]);
    }
    Ok(())
}

/// Drops the `nth` packet of a kind, on every chip. The mock's complaint must reach the caller.
fn without(kind: Packet, nth: usize, rule: Rule) -> Outcome {
    for chip in CHIPS {
        let rig = Rig::with(&format!("{chip},late=1"), "timeout=10");
        let mut seen = 0;
        rig.radeon.drop_steps(move |step| {
            seen += usize::from(packet(step) == Some(kind));
            packet(step) == Some(kind) && seen == nth
        });
        let error = work(&rig).expect_err("the mock let it pass");
        assert_eq!(rig.radeon.complaints().first().map(|complaint| complaint.rule), Some(rule), "{error}");
        assert!(
            matches!(&error, Error::Fault { kind: FaultKind::Protocol, detail } if detail.contains(rule.name()))
        );
    }
    Ok(())
}

pub fn with_nothing_dropped_the_mock_is_content() -> Outcome {
    CHIPS.into_iter().try_for_each(|chip| {
        let rig = Rig::new(&format!("{chip},late=1"));
        work(&rig).unwrap();
        rig.finish()
    })
}

pub fn without_the_barrier_between_launches() -> Outcome {
    without(PartialFlush, 1, rules::MISSING_BARRIER)
}

pub fn without_the_invalidation_between_launches() -> Outcome {
    without(InvalidateAboveL2, 1, rules::STALE_CACHE)
}

pub fn without_the_invalidation_after_an_upload() -> Outcome {
    without(InvalidateAll, 2, rules::STALE_CACHE)
}

pub fn without_the_poll_for_an_uploads_marker() -> Outcome {
    without(MarkerPoll, 1, rules::UNLANDED_UPLOAD)
}

/// A short batch has its arguments in the ring, which the host wrote.
pub fn without_the_hdp_flush() -> Outcome {
    without(HdpFlush, 1, rules::MISSING_HDP_FLUSH)
}
