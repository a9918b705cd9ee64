//! The system calls and allocations of the host.

use std::time::Duration;

use hcq::conformance::kernels;
use hcq::mock::CountingAllocator;
use hcq::{Device, Error, Replay, Signal, Slot, args};
use hcq_test_support::{Outcome, Trial, trials};

use crate::{accumulator, open, words};

pub fn trials() -> Vec<Trial> {
    trials![
        opening_fits_in_one_mebibyte,
        a_bound_queue_takes_two_ioctls_and_no_allocation,
        a_frame_adds_one_sync_for_each_direction,
        launches_in_a_steady_state_take_no_more_gpu_memory,
        a_blocked_wait_sleeps_in_one_call,
    ]
}

/// The ioctls and the allocations of some work.
fn cost(device: &Device, work: impl FnOnce()) -> (u64, u64) {
    let (counters, allocated) = (device.counters(), CountingAllocator::count());
    work();
    ((device.counters() - counters).ioctls, CountingAllocator::count() - allocated)
}

fn opening_fits_in_one_mebibyte() -> Outcome {
    assert_eq!(open("memory=1").counters().ioctls, 6);
    Ok(())
}

fn a_bound_queue_takes_two_ioctls_and_no_allocation() -> Outcome {
    for launches in [10, 100, 1000] {
        let device = open("late=1");
        let program = device.program(&kernels::add_scalar(device.target())).unwrap();
        let (sum, done) = (device.buffer_with(&words(0)).unwrap(), Signal::new(0));
        let (amount, value, mut queue) = (Slot::new(0u32), Slot::new(0u64), device.queue());
        for _ in 0..launches {
            queue.exec(&program, [1; 3], args![&sum, &sum, &amount]);
        }
        let mut bound = queue.signal(&done, &value).bind().unwrap();
        for frame in 1..=4 {
            let (ioctls, allocations) = cost(&device, || {
                bound.set(&amount, frame).unwrap().set(&value, frame.into()).unwrap().submit().unwrap();
                done.wait(frame.into()).unwrap();
            });
            assert!(
                frame == 1 || (ioctls, allocations) == (2, 0),
                "{ioctls} ioctls and {allocations} allocations"
            );
        }
        assert_eq!(sum.to_vec().unwrap(), words(10 * launches));
    }
    Ok(())
}

fn a_frame_adds_one_sync_for_each_direction() -> Outcome {
    for launches in [10, 100, 1000] {
        let device = open("late=2");
        let mut replay = Replay::new(&device, &accumulator(launches as usize)).unwrap();
        let (input, mut output) = (words(3), words(0));
        let costs = [true, true, false, true, false].map(|new_input| {
            cost(&device, || {
                if new_input {
                    replay.set_input("x", &input).unwrap();
                }
                replay.run().unwrap();
                replay.read_output("y", &mut output).unwrap();
            })
        });
        assert_eq!(costs[3..], [(4, 0), (3, 0)]);
        assert_eq!(output, words(15 * launches));
    }
    Ok(())
}

fn launches_in_a_steady_state_take_no_more_gpu_memory() -> Outcome {
    let device = open("late=3");
    let program = device.program(&kernels::add_scalar(device.target())).unwrap();
    let (sum, mut queue) = (device.buffer_with(&words(0)).unwrap(), device.queue());
    let mut launch = || {
        queue.exec(&program, [1; 3], args![&sum, &sum, 1u32]).submit().unwrap();
        device.synchronize().unwrap();
    };
    launch();
    assert_eq!(cost(&device, || (0..1000).for_each(|_| launch())).0, 2000);
    assert_eq!(sum.to_vec().unwrap(), words(1001));
    Ok(())
}

/// After the sleep, one more call asks whether the GPU was reset.
fn a_blocked_wait_sleeps_in_one_call() -> Outcome {
    let (device, done) = (open("hang=1,timeout=0.01"), Signal::new(0));
    device.queue().memory_barrier().signal(&done, 1).submit().unwrap();
    let wait = || assert!(matches!(done.wait_for(1, Duration::from_millis(300)), Err(Error::Timeout { .. })));
    let (ioctls, _) = cost(&device, wait);
    assert!(ioctls <= 2, "{ioctls}");
    Ok(())
}
