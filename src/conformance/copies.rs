//! Copies, and the ways between the host and the GPU.

use super::subject::{holds_bytes, noise, time};
use super::{Check, Subject, named, report, same};
use crate::{Signal, Slot};

named![
    copy,
    copy_long,
    update_copy,
    update_copy_long,
    small_copies_from_host_buf,
    small_copies_from_host_buf_intercopy,
    views_at_odd_offsets,
    host_views_at_odd_offsets,
    new_buffers_are_zero,
    empty_buffers,
    speed_copy_bandwidth,
];

fn copy(subject: &Subject) -> Check {
    copy_of(subject, 8)
}

fn copy_long(subject: &Subject) -> Check {
    copy_of(subject, subject.long_size())
}

fn copy_of(subject: &Subject, size: u64) -> Check {
    let bytes = noise(1, size);
    let source = subject.device.buffer_with(&bytes)?;
    for mut queue in subject.queues() {
        let target = subject.device.buffer(size)?;
        queue.copy(&target, &source).submit()?;
        holds_bytes(&target, &bytes)?;
    }
    Ok(())
}

fn update_copy(subject: &Subject) -> Check {
    update_copy_of(subject, 8)
}

fn update_copy_long(subject: &Subject) -> Check {
    update_copy_of(subject, subject.long_size())
}

fn update_copy_of(subject: &Subject, size: u64) -> Check {
    let (device, bytes) = (&subject.device, noise(2, size));
    let (filled, unused) = (device.buffer_with(&bytes)?, device.buffer(size)?);
    for mut queue in subject.queues() {
        let (target, source, result) =
            (Slot::new(filled.clone()), Slot::new(unused.clone()), device.buffer(size)?);
        queue
            .copy(&target, &source)
            .bind()?
            .set(&source, filled.clone())?
            .set(&target, result.clone())?
            .submit()?;
        holds_bytes(&result, &bytes)?;
    }
    Ok(())
}

fn small_copies_from_host_buf(Subject { device, .. }: &Subject) -> Check {
    let (host, target) = (device.host_buffer(1)?, device.buffer(1)?);
    (0..=255).try_for_each(|value| {
        host.store(0, &[value])?;
        device.copy_queue().flush(&host).copy(&target, &host).submit()?;
        holds_bytes(&target, &[value])
    })
}

fn small_copies_from_host_buf_intercopy(Subject { device, .. }: &Subject) -> Check {
    let (host, between, target) = (device.host_buffer(1)?, device.buffer(1)?, device.buffer(1)?);
    (0..=255).try_for_each(|value| {
        host.store(0, &[value])?;
        device.copy_queue().flush(&host).copy(&between, &host).copy(&target, &between).submit()?;
        holds_bytes(&target, &[value])
    })
}

/// Writes, copies within one buffer and reads, each at any offset and of any length.
fn views_at_odd_offsets(subject: &Subject) -> Check {
    let mut expected = noise(3, 1021);
    let (buffer, mut queues) = (subject.device.buffer_with(&expected)?, subject.queues());
    for (round, &[from, to, size, seed]) in noise(4, 4 * 60).as_chunks().0.iter().enumerate() {
        let (from, to, size) = (u64::from(from), 510 + u64::from(to), u64::from(size >> (round % 8)));
        let bytes = noise(seed, size / 2);
        buffer.write(from + 1, &bytes)?;
        expected[from as usize + 1..][..bytes.len()].copy_from_slice(&bytes);
        queues[round % 2].copy(buffer.view(to, size)?, buffer.view(from, size)?).submit()?;
        expected.copy_within(from as usize..(from + size) as usize, to as usize);
        holds_bytes(&buffer.view(to - 1, size + 2)?, &expected[to as usize - 1..][..size as usize + 2])?;
    }
    holds_bytes(&buffer, &expected)
}

fn host_views_at_odd_offsets(Subject { device, .. }: &Subject) -> Check {
    let (input, output, done) = (device.host_buffer(20_000)?, device.host_buffer(20_000)?, Signal::new(0));
    for (step, (from, to, size)) in (1..).zip([(1, 2, 1), (3, 5, 62), (255, 1, 4099), (7, 13, 19_001)]) {
        let (source, target, bytes) =
            (input.view(from, size)?, output.view(to, size)?, noise(step as u8, size));
        source.store(0, &bytes)?;
        device
            .queue()
            .flush(&source)
            .copy(&target, &source)
            .invalidate(&target)
            .signal(&done, step)
            .submit()?;
        done.wait(step)?;
        let mut found = vec![0; bytes.len()];
        target.load(0, &mut found)?;
        same(&found, &bytes)?;
    }
    Ok(())
}

fn new_buffers_are_zero(Subject { device, .. }: &Subject) -> Check {
    for size in [1, 4097, 300_000] {
        drop(device.buffer_with(&vec![0xA5; size])?);
        device.synchronize()?;
        holds_bytes(&device.buffer(size as u64)?, &vec![0; size])?;
        let (host, mut found) = (device.host_buffer(size as u64)?, vec![1; size]);
        host.load(0, &mut found)?;
        same(&found, &vec![0; size])?;
        holds_bytes(&host, &found)?;
    }
    Ok(())
}

fn empty_buffers(Subject { device, .. }: &Subject) -> Check {
    let (empty, host, done) = (device.buffer_with(&[])?, device.host_buffer(0)?, Signal::new(0));
    device.queue().flush(&host).copy(&empty, &host).invalidate(&host).signal(&done, 1).submit()?;
    done.wait(1)?;
    holds_bytes(&empty, &[])
}

fn speed_copy_bandwidth(subject: &Subject) -> Check {
    let (device, size) = (&subject.device, subject.long_size() / 256 * 256);
    let (source, target) = (device.buffer(size)?, device.buffer(size)?);
    source.write(size - 1, &[7])?;
    let copy = || time(device, &mut device.copy_queue(), |queue| _ = queue.copy(&target, &source));
    let nanoseconds = copy().and(copy())?;
    holds_bytes(&target.view(size - 1, 1)?, &[7])?;
    report(format!("{:.2} GB/s", size as f64 / nanoseconds))
}
