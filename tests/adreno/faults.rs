//! Faults, resets, hangs, and a GPU that runs as late as it may.

use hcq::conformance::kernels;
use hcq::{Error, FaultKind, Kernel, Param, Replay, args};
use hcq_test_support::{Outcome, Trial, trials};

use crate::{accumulator, assert_mentions, open, words};

pub fn trials() -> Vec<Trial> {
    trials![
        a_page_fault_is_typed_and_ends_only_its_device,
        an_undeclared_write_shows_as_a_missing_barrier,
        a_reset_is_typed_and_reopening_works,
        a_hang_times_out,
        state_stays_right_through_interruptions_and_wraps,
    ]
}

fn a_page_fault_is_typed_and_ends_only_its_device() -> Outcome {
    let (device, other) = (open(""), open(""));
    let (program, page) =
        (device.program(&kernels::add_scalar(device.target())).unwrap(), device.buffer(4096).unwrap());
    device.queue().exec(&program, [17, 1, 1], args![&page, &page, 1u32]).submit().unwrap();
    for error in [device.synchronize().unwrap_err(), page.to_vec().unwrap_err()] {
        assert!(matches!(error, Error::Fault { kind: FaultKind::PageFault, .. }), "{error}");
        assert_mentions(error, "nothing is mapped there");
    }
    other.queue().memory_barrier().submit().and_then(|()| other.synchronize()).unwrap();
    Ok(())
}

fn an_undeclared_write_shows_as_a_missing_barrier() -> Outcome {
    let device = open("");
    let lying = Kernel { params: vec![Param::READ; 2], ..kernels::accumulate(device.target()) };
    let (program, sum) = (device.program(&lying).unwrap(), device.buffer(256).unwrap());
    device
        .queue()
        .exec(&program, [1; 3], [&sum, &sum])
        .exec(&program, [1; 3], [&sum, &sum])
        .submit()
        .unwrap();
    assert_mentions(device.synchronize().unwrap_err(), "missing-barrier");
    Ok(())
}

fn a_reset_is_typed_and_reopening_works() -> Outcome {
    for _ in 0..2 {
        let mut replay = Replay::new(&open("late=1,lose=2"), &accumulator(1)).unwrap();
        replay.set_input("x", &words(7)).unwrap();
        replay.run().unwrap();
        assert_eq!(replay.output("y").unwrap(), words(7));
        assert!(matches!(replay.run(), Err(Error::Fault { kind: FaultKind::Reset, .. })));
    }
    Ok(())
}

fn a_hang_times_out() -> Outcome {
    let device = open("hang=1,timeout=0.05");
    let buffer = device.buffer(4).unwrap();
    device.queue().memory_barrier().submit().unwrap();
    for outcome in [device.synchronize(), buffer.write(0, &[1]), buffer.read(0, &mut [0])] {
        assert!(matches!(outcome, Err(Error::Timeout { .. })), "{outcome:?}");
    }
    Ok(())
}

/// Each input is written straight after the last frame was submitted.
fn state_stays_right_through_interruptions_and_wraps() -> Outcome {
    for options in ["interrupt=2", "recover=100", "timestamp=2147483600", "timestamp=4294967200"] {
        let mut replay = Replay::new(&open(&format!("late=4,{options}")), &accumulator(2)).unwrap();
        for frame in 1..=200 {
            replay.set_input("x", &words(frame)).unwrap();
            replay.submit().unwrap();
        }
        assert_eq!(replay.output("y").unwrap(), words(200 * 201), "{options}");
    }
    Ok(())
}
