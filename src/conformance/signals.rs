//! Signals and waits.

use std::thread;
use std::time::Duration;

use super::subject::{counting, holds, load, upload};
use super::{Check, Subject, ensure, kernels, named, refused};
use crate::{Signal, Slot, args};

named![
    signal,
    signal_update,
    wait,
    wait_late_set,
    wait_update,
    bind,
    timeline_signal_rollover,
    held_queue_lets_others_go_on,
    waits_across_queues,
    held_submissions_keep_their_values,
    wait_times_out,
];

fn signal(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let signal = Signal::new(0);
        queue.memory_barrier().signal(&signal, 7).submit()?;
        signal.wait(7)?;
        queue.memory_barrier().signal(&signal, 3).submit()?;
        subject.device.synchronize()?;
        ensure!(signal.value()? == 7, "a lower value brought the signal down");
    }
    Ok(())
}

fn signal_update(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let (first, second) = (Signal::new(0), Signal::new(0));
        let (which, value) = (Slot::new(first.clone()), Slot::new(0x1000));
        let mut bound = queue.memory_barrier().signal(&which, &value).bind()?;
        bound.set(&which, second.clone())?.set(&value, 5)?.submit()?;
        second.wait(5)?;
        ensure!(first.value()? == 0 && second.value()? == 5);
    }
    Ok(())
}

fn wait(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let (ready, done) = (Signal::new(2), Signal::new(0));
        queue.wait(&ready, 1).memory_barrier().wait(&ready, 2).signal(&done, 1).submit()?;
        done.wait(1)?;
    }
    Ok(())
}

fn wait_late_set(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let (source, target) = (upload(&subject.device, &[1])?, subject.device.buffer(4)?);
        let (ready, done) = (Signal::new(0), Signal::new(0));
        queue.wait(&ready, 1).copy(&target, &source).signal(&done, 1).submit()?;
        refused(done.wait_for(1, Duration::from_millis(20)), "timed out")?;
        holds(&target, &[0])?;
        source.write(0, &[2])?;
        thread::scope(|scope| {
            scope.spawn(|| ready.set(1));
            done.wait(1)
        })?;
        holds(&target, &[2])?;
    }
    Ok(())
}

fn wait_update(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let (which, value) = (Slot::new(Signal::new(0)), Slot::new(u64::MAX));
        let (ready, done) = (Signal::new(0x30), Signal::new(0));
        let mut bound = queue.wait(&which, &value).memory_barrier().signal(&done, 1).bind()?;
        bound.set(&which, ready)?.set(&value, 0x30)?.submit()?;
        done.wait(1)?;
    }
    Ok(())
}

fn bind(subject: &Subject) -> Check {
    for mut queue in subject.queues() {
        let (source, target) = (subject.device.buffer(4)?, subject.device.buffer(4)?);
        let (timeline, before, after) = (Signal::new(0), Slot::new(0), Slot::new(1));
        let mut bound =
            queue.wait(&timeline, &before).copy(&target, &source).signal(&timeline, &after).bind()?;
        for step in 0..20 {
            source.write(0, &[step])?;
            bound.set(&before, u64::from(step))?.set(&after, u64::from(step) + 1)?.submit()?;
            timeline.wait(u64::from(step) + 1)?;
            holds(&target, &[step.into()])?;
        }
    }
    Ok(())
}

/// The GPUs compare 32 bits, signed or not.
fn timeline_signal_rollover(subject: &Subject) -> Check {
    let mut queues = subject.queues();
    for boundary in [1 << 31, 1 << 32, u64::MAX - 20] {
        let timeline = Signal::new(boundary - 21);
        for value in boundary - 20..boundary + 20 {
            let queue = &mut queues[value as usize % 2];
            queue.wait(&timeline, value - 1).memory_barrier().signal(&timeline, value).submit()?;
        }
        timeline.wait(boundary + 19)?;
        ensure!(timeline.value()? == boundary + 19);
    }
    Ok(())
}

fn held_queue_lets_others_go_on(subject: &Subject) -> Check {
    let device = &subject.device;
    let (first, second, third) = (upload(device, &[9])?, device.buffer(4)?, device.buffer(4)?);
    let (ready, done) = (Signal::new(0), Signal::new(0));
    device.queue().wait(&ready, 1).copy(&third, &second).signal(&done, 1).submit()?;
    device.queue().copy(&second, &first).signal(&ready, 1).submit()?;
    done.wait(1)?;
    holds(&third, &[9])
}

/// A value goes back and forth between the engines, with each side submitted whole before the other.
fn waits_across_queues(subject: &Subject) -> Check {
    let (device, rounds) = (&subject.device, 10);
    let add = load(device, kernels::add_scalar)?;
    for compute_first in [true, false] {
        let (a, b) = (upload(device, &counting(0, 64))?, device.buffer(256)?);
        let (timeline, mut queues) = (Signal::new(0), subject.queues());
        for step in (0..2 * rounds).step_by(2) {
            queues[0]
                .wait(&timeline, step)
                .exec(&add, [1, 1, 1], args![&b, &a, 1])
                .signal(&timeline, step + 1);
            queues[1].wait(&timeline, step + 1).copy(&a, &b).signal(&timeline, step + 2);
        }
        queues.rotate_left(usize::from(!compute_first));
        queues.iter_mut().try_for_each(|queue| queue.submit())?;
        timeline.wait(2 * rounds)?;
        holds(&a, &counting(rounds as u32, 64))?;
    }
    Ok(())
}

fn held_submissions_keep_their_values(subject: &Subject) -> Check {
    let device = &subject.device;
    let (add, zeros) = (load(device, kernels::add_scalar)?, device.buffer(256)?);
    let targets = [device.buffer(256)?, device.buffer(256)?, device.buffer(256)?];
    let (ready, target, amount) = (Signal::new(0), Slot::new(zeros.clone()), Slot::new(0u32));
    let mut bound =
        device.queue().wait(&ready, 1).exec(&add, [1, 1, 1], args![&target, &zeros, &amount]).bind()?;
    for (value, buffer) in (1..).zip(&targets) {
        bound.set(&target, buffer.clone())?.set(&amount, value)?.submit()?;
    }
    drop(bound);
    ready.set(1);
    (1..).zip(&targets).try_for_each(|(value, buffer)| holds(buffer, &[value; 64]))
}

fn wait_times_out(subject: &Subject) -> Check {
    let signal = Signal::new(0);
    subject.device.queue().memory_barrier().signal(&signal, 4).submit()?;
    signal.wait(4)?;
    refused(signal.wait_for(5, Duration::from_millis(5)), "from 4 to 5")
}
