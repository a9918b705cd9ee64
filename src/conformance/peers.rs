//! Signals and copies between two devices.

use std::time::Instant;

use super::subject::{counting, holds, holds_bytes, load, noise, upload};
use super::{Check, Subject, kernels, named, refused, report};
use crate::{Signal, args};

named![
    multidevice_signal_wait,
    multidevice_round_trips,
    small_copies_from_host_buf_transfer,
    speed_cross_device_copy_bandwidth,
    foreign_arguments,
];

fn multidevice_signal_wait(subject: &Subject) -> Check {
    let (device, peer) = (&subject.device, subject.peer()?);
    let (there, back) = (Signal::new(0), Signal::new(0));
    device.queue().wait(&back, 1).memory_barrier().signal(&back, 2).submit()?;
    peer.queue().wait(&there, 1).memory_barrier().signal(&back, 1).submit()?;
    device.copy_queue().memory_barrier().signal(&there, 1).submit()?;
    Ok(back.wait(2)?)
}

/// Each device adds to a value and passes it on. One pulls and the other pushes.
fn multidevice_round_trips(subject: &Subject) -> Check {
    let (device, peer, one) = (&subject.device, subject.peer()?, [1, 1, 1]);
    let (add_here, add_there) = (load(device, kernels::add_scalar)?, load(peer, kernels::add_scalar)?);
    let (a, b) = (upload(device, &counting(0, 64))?, device.buffer(256)?);
    let (c, d) = (peer.buffer(256)?, peer.buffer(256)?);
    let (mut here, mut there, timeline) = (device.queue(), peer.queue(), Signal::new(0));
    for step in (0..10).step_by(2) {
        here.wait(&timeline, step)
            .exec(&add_here, one, args![&b, &a, 1])
            .signal(&timeline, step + 1)
            .submit()?;
        there.wait(&timeline, step + 1).copy(&c, &b).exec(&add_there, one, args![&d, &c, 10]).copy(&a, &d);
        there.signal(&timeline, step + 2).submit()?;
    }
    timeline.wait(10)?;
    holds(&a, &counting(55, 64))
}

fn small_copies_from_host_buf_transfer(subject: &Subject) -> Check {
    let (device, peer) = (&subject.device, subject.peer()?);
    let (host, between, target, done) =
        (device.host_buffer(1)?, device.buffer(1)?, peer.buffer(1)?, Signal::new(0));
    (1..=255).try_for_each(|value| {
        host.store(0, &[value])?;
        let mut queue = device.copy_queue();
        queue
            .flush(&host)
            .copy(&between, &host)
            .copy(&target, &between)
            .signal(&done, u64::from(value))
            .submit()?;
        done.wait(value.into())?;
        holds_bytes(&target, &[value])
    })
}

fn speed_cross_device_copy_bandwidth(subject: &Subject) -> Check {
    let bytes = noise(5, subject.long_size());
    let (source, target) = (subject.peer()?.buffer_with(&bytes)?, subject.device.buffer(bytes.len() as u64)?);
    source.device().synchronize()?;
    let start = Instant::now();
    subject.device.copy_queue().copy(&target, &source).submit()?;
    subject.device.synchronize()?;
    let seconds = start.elapsed().as_secs_f64();
    holds_bytes(&target, &bytes)?;
    report(format!("{:.2} GB/s", bytes.len() as f64 / seconds / 1e9))
}

fn foreign_arguments(subject: &Subject) -> Check {
    let (device, peer, one) = (&subject.device, subject.peer()?, [1, 1, 1]);
    let (add, here, there) =
        (load(device, kernels::add_scalar)?, device.buffer(256)?, peer.host_buffer(256)?);
    refused(device.queue().exec(&add, one, args![&here, &there, 1]).submit(), "another device")?;
    refused(peer.queue().exec(&add, one, args![&there, &there, 1]).submit(), "another device")?;
    refused(device.queue().flush(&there).submit(), "another device")
}
