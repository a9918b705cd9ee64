//! Work that does not end, bridges that leave, and options that are wrong.

use std::time::Duration;

use hcq::conformance::kernels;
use hcq::{Device, Error, FaultKind, Signal, args};
use hcq_test_support::Outcome;

use crate::counts::Frames;
use crate::rig::Rig;

pub fn a_bridge_may_leave_at_any_transfer_of_a_frame() -> Outcome {
    let healthy = Rig::new("gfx1200,prompt");
    let mut frames = Frames::new(&healthy);
    let [before, after] = [0, 1].map(|index| {
        frames.run(index).unwrap();
        healthy.radeon.counts().transfers
    });
    for transfer in before + 1..=after {
        let rig = Rig::new(&format!("gfx1200,prompt,unplug={transfer}"));
        let mut frames = Frames::new(&rig);
        frames.run(0).unwrap();
        let error = frames.run(1).unwrap_err();
        assert!(matches!(error, Error::Fault { kind: FaultKind::Disconnected, .. }), "{transfer}: {error}");
        let transfers = rig.radeon.counts().transfers;
        assert_eq!(frames.run(2).unwrap_err().to_string(), error.to_string());
        drop((frames, rig.device));
        assert_eq!(rig.radeon.counts().transfers, transfers, "a dead device went on talking");
    }
    Ok(())
}

pub fn a_hung_kernel_times_out_and_the_gpu_reopens() -> Outcome {
    let rig = Rig::with("gfx1200,hang=1", "timeout=0.2");
    let mut frames = Frames::new(&rig);
    assert!(matches!(frames.run(0), Err(Error::Timeout { .. })));
    assert!(matches!(rig.device.buffer(4), Err(Error::Timeout { .. })));
    drop((frames, rig.device));
    let rig = Rig::on(rig.radeon, "");
    Frames::new(&rig).run(0).unwrap();
    rig.finish()
}

pub fn a_wait_that_runs_out_loses_nothing() -> Outcome {
    let rig = Rig::new("gfx1200,late=1");
    let mut frames = Frames::new(&rig);
    frames.submit(0).unwrap();
    let (signal, value) = frames.replay.finished();
    assert!(matches!(signal.wait_for(value, Duration::ZERO), Err(Error::Timeout { .. })));
    frames.check(0).unwrap();
    rig.finish()
}

pub fn a_page_fault_is_reported_long_before_the_deadline() -> Outcome {
    let rig = Rig::with("gfx1200,tolerate=page-fault", "timeout=600");
    let (coordinates, result, done) =
        (rig.program(kernels::coordinates), rig.words(&[0; 16]), Signal::new(0));
    // The second row of the result lies beyond the end of VRAM.
    let arguments = args![&result, u32::MAX - 8, 0u32];
    rig.device.queue().exec(&coordinates, [1, 1, 1], arguments).signal(&done, 1).submit().unwrap();
    let error = done.wait(1).unwrap_err();
    assert!(matches!(error, Error::Fault { kind: FaultKind::PageFault, .. }), "{error}");
    Ok(())
}

/// The download that waits for the kernel holds the endpoint on which streams are read.
pub fn a_page_fault_is_reported_while_a_download_is_armed() -> Outcome {
    for patience in [Duration::from_millis(20), Duration::from_secs(600)] {
        let rig = Rig::new("gfx1200,prompt,tolerate=page-fault");
        let (result, done) = (rig.device.host_buffer(64).unwrap(), Signal::new(0));
        let (mut queue, arguments) = (rig.device.queue(), args![&result, u32::MAX - 8, 0u32]);
        queue.exec(&rig.program(kernels::coordinates), [1, 1, 1], arguments).invalidate(&result);
        queue.signal(&done, 1).submit().unwrap();
        let error = done.wait_for(1, patience).unwrap_err();
        assert!(matches!(error, Error::Fault { kind: FaultKind::PageFault, .. }), "{error}");
    }
    Ok(())
}

pub fn the_gpu_reopens_warm_and_after_a_power_cut() -> Outcome {
    let mut rig = Rig::with("gfx1200", "power=100");
    for cut_power in [false, true, false] {
        Frames::new(&rig).run(0).unwrap();
        if cut_power {
            rig.radeon.power_cycle();
        }
        drop(rig.device);
        rig = Rig::on(rig.radeon, "power=100");
    }
    rig.finish()
}

pub fn wrong_options_are_named() -> Outcome {
    for (name, cause) in [
        ("mock:gfx1200,lat=1", "no option \"lat\""),
        ("mock:gfx1200,link-wait=-1", "link-wait=-1"),
        ("mock:gfx1200,power=high", "power=\"high\""),
        ("mock:gfx1200,firmware=/nonexistent", "/nonexistent"),
    ] {
        let message = Device::open(name).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}
