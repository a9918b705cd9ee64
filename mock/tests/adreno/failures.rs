//! How the driver takes each error of the kernel.

use std::time::Duration;

use hcq_kgsl::abi::{self, DEVICE_WAITTIMESTAMP_CTXTID, GPU_COMMAND};
use hcq_kgsl::{Device, Errno, Error, Options, Power, Reset};
use hcq_test_support::{Outcome, Trial, trials};
use zerocopy::FromBytes;

use crate::spy::{Call, Spy};
use crate::{TIMEOUT, assert_mentions, contents, copy, filled, run, submit};

const SUBMIT: u32 = GPU_COMMAND.request;
const WAIT: u32 = DEVICE_WAITTIMESTAMP_CTXTID.request;

pub fn trials() -> Vec<Trial> {
    trials![
        other_adrenos_are_refused_by_name,
        priority_and_power_reach_the_kernel,
        a_failed_open_leaves_nothing_behind,
        each_errno_is_taken_as_the_kernel_means_it,
        a_submission_that_reports_a_recovery_is_not_sent_again,
        interrupted_waits_go_on,
        the_kernel_is_never_asked_to_wait_forever,
        finished_work_counts_whatever_the_kernel_says,
        a_lost_context_fails_at_once_and_a_new_one_works,
        a_caller_that_only_polls_hears_of_the_loss,
        a_hung_gpu_times_out_and_the_device_can_be_dropped,
    ]
}

/// The arguments of the calls of one request.
fn arguments<T: FromBytes>(calls: &[Call], ioctl: abi::Ioctl<T>) -> Vec<T> {
    let argument = |call: &Call| match call {
        Call::Ioctl { request, argument, .. } if *request == ioctl.request => {
            T::read_from_bytes(argument).ok()
        }
        _ => None,
    };
    calls.iter().filter_map(argument).collect()
}

fn other_adrenos_are_refused_by_name() -> Outcome {
    for (chip, name) in
        [("0x06040001", "Adreno 640"), ("0x07030001", "Adreno 730"), ("0x43050a01", "700 series")]
    {
        let spy = Spy::new(&format!("chip={chip}"));
        let message = Device::open(spy.clone(), Options::default()).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(chip), "{message}");
        assert_eq!(spy.take_calls().len(), 1);
    }
    assert_eq!(Device::probe(Spy::new("chip=0x06030002")), Ok(()));
    Ok(())
}

fn priority_and_power_reach_the_kernel() -> Outcome {
    for (priority, power, levels) in [(1, Some(Power::Min), vec![0]), (15, None, vec![])] {
        let spy = Spy::new("");
        Device::open(spy.clone(), Options { priority, power }).unwrap();
        let calls = spy.take_calls();
        assert_eq!(arguments(&calls, abi::DRAWCTXT_CREATE)[0].flags >> 12 & 15, u32::from(priority));
        let level = |call: &Call| match call {
            Call::Ioctl { pointed_to, .. } => pointed_to.get(size_of::<abi::Constraint>()).copied(),
            _ => None,
        };
        assert_eq!(Vec::from_iter(calls.iter().filter_map(level)), levels);
    }
    assert_mentions(
        Device::open(Spy::new(""), Options { priority: 16, power: None }).unwrap_err(),
        "priority 16",
    );
    Ok(())
}

fn a_failed_open_leaves_nothing_behind() -> Outcome {
    for request in
        [abi::DRAWCTXT_CREATE.request, abi::CMDSTREAM_READTIMESTAMP_CTXTID.request, abi::SETPROPERTY.request]
    {
        let spy = Spy::new("");
        spy.log().errors.push((request, Errno::EIO));
        assert!(matches!(
            Device::open(spy.clone(), Options::default()),
            Err(Error::System { errno: Errno::EIO, .. })
        ));
        assert_eq!(spy.mock.statistics().objects, 0);
    }
    Ok(())
}

fn each_errno_is_taken_as_the_kernel_means_it() -> Outcome {
    let (lost, full) = (Some("context is lost"), Some("no room"));
    for (request, errno, failure, survives) in [
        (SUBMIT, Errno::EINTR, None, true),
        (SUBMIT, Errno::EAGAIN, None, true),
        (SUBMIT, Errno::ETIMEDOUT, full, true),
        (SUBMIT, Errno::EINVAL, Some("GPU_COMMAND failed: EINVAL"), true),
        (SUBMIT, Errno::EDEADLK, lost, false),
        (SUBMIT, Errno::ENOENT, lost, false),
        (WAIT, Errno::EINTR, None, true),
        (WAIT, Errno::EAGAIN, None, true),
        (WAIT, Errno::ETIMEDOUT, None, true),
        (WAIT, Errno::EPROTO, None, true),
        (WAIT, Errno::EINVAL, Some("WAITTIMESTAMP_CTXTID failed: EINVAL"), true),
        (WAIT, Errno::EDEADLK, lost, false),
        (WAIT, Errno::ENOENT, lost, false),
    ] {
        let (spy, device) = Spy::open("late=1");
        spy.log().errors.push((request, errno));
        match failure {
            Some(reason) => assert_mentions(run(&device, &[]).unwrap_err(), reason),
            None => {
                assert_eq!((run(&device, &[]), spy.mock.statistics().submissions), (Ok(()), 1), "{errno}")
            }
        }
        assert!(spy.log().errors.is_empty());
        assert_eq!(run(&device, &[]).is_ok(), survives, "{errno}");
    }
    Ok(())
}

fn a_submission_that_reports_a_recovery_is_not_sent_again() -> Outcome {
    let (spy, device) = Spy::open("late=1,recover=2");
    assert_eq!([(); 3].map(|()| submit(&device, &[])), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(device.wait(2, TIMEOUT), Ok(()));
    assert_eq!((device.finished(), spy.mock.statistics().submissions), (2, 3));
    Ok(())
}

fn interrupted_waits_go_on() -> Outcome {
    let (_, device) = Spy::open("late=1,interrupt=1");
    let [source, target] = [1, 0].map(|byte| filled(&device, &[byte; 100_000]));
    run(&device, &[copy(&target, &source)]).unwrap();
    assert_eq!(contents(&target), [1; 100_000]);
    Ok(())
}

fn the_kernel_is_never_asked_to_wait_forever() -> Outcome {
    let (spy, device) = Spy::open("late=1,hang=2");
    device.wait(submit(&device, &[]).unwrap(), Duration::MAX).unwrap();
    let hung = submit(&device, &[]).unwrap();
    for micros in [0, 500, 900, 1500] {
        assert!(matches!(
            device.wait(hung, Duration::from_micros(micros)),
            Err(Error::Timeout { wanted: 2, seen: 1, .. })
        ));
    }
    let waits = arguments(&spy.take_calls(), DEVICE_WAITTIMESTAMP_CTXTID);
    assert!(
        waits.len() > 1 && waits.iter().all(|wait| (1..=i32::MAX as u32).contains(&wait.timeout)),
        "{waits:?}"
    );
    Ok(())
}

fn finished_work_counts_whatever_the_kernel_says() -> Outcome {
    let (spy, device) = Spy::open("lose=2");
    spy.log().errors = vec![(WAIT, Errno::ETIMEDOUT); 1000];
    let (first, second) = (submit(&device, &[]).unwrap(), submit(&device, &[]).unwrap());
    assert_eq!(device.wait(first, TIMEOUT), Ok(()));
    assert_eq!(device.wait(second, TIMEOUT), Err(Error::Lost(Reset::Innocent)));
    assert_eq!(device.wait(first, Duration::ZERO), Ok(()));
    Ok(())
}

fn a_lost_context_fails_at_once_and_a_new_one_works() -> Outcome {
    let (spy, device) = Spy::open("late=1,lose=1");
    assert_eq!(device.reset_status(), Ok(None));
    let memory = filled(&device, &[1]);
    assert_eq!(run(&device, &[]), Err(Error::Lost(Reset::Innocent)));
    let calls = device.ioctls();
    assert_eq!(
        (run(&device, &[]), device.reset_status()),
        (Err(Error::Lost(Reset::Innocent)), Ok(Some(Reset::Innocent)))
    );
    assert_eq!(device.ioctls(), calls);
    drop((device, memory));
    assert_eq!(spy.mock.statistics().objects, 0);
    assert_eq!(run(&spy.device(), &[]), Ok(()));
    Ok(())
}

fn a_caller_that_only_polls_hears_of_the_loss() -> Outcome {
    let (_, device) = Spy::open("late=1,lose=1");
    let (mark, start) = (submit(&device, &[]).unwrap(), std::time::Instant::now());
    let polls = std::iter::repeat_with(|| device.wait(mark, Duration::ZERO));
    let outcome = polls
        .take_while(|_| start.elapsed() < TIMEOUT)
        .find(|poll| !matches!(poll, Err(Error::Timeout { .. })));
    assert_eq!(outcome, Some(Err(Error::Lost(Reset::Innocent))));
    Ok(())
}

/// The second kernel is a jump to itself.
fn a_hung_gpu_times_out_and_the_device_can_be_dropped() -> Outcome {
    for options in ["hang=1", ""] {
        let (spy, device) = Spy::open(options);
        let mut shader = crate::idle_kernel(128);
        shader.code[..8].copy_from_slice(&0x0100_0000_0000_0000_u64.to_le_bytes());
        let program = device.load(shader, [1; 3], &[]).unwrap();
        let (mark, timeout) =
            (submit(&device, &[crate::exec(&program, &[], [1; 3])]).unwrap(), Duration::from_millis(50));
        assert_eq!(device.wait(mark, timeout), Err(Error::Timeout { wanted: 1, seen: 0, timeout }));
        drop((program, device));
        assert_eq!(spy.mock.statistics().objects, 0);
    }
    Ok(())
}
