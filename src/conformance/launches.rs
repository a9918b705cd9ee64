//! Kernels, their slots, and the barriers between them.

use std::thread;

use zerocopy::IntoBytes;

use super::subject::{counting, holds, load, time, upload};
use super::{Check, Subject, ensure, kernels, named, report, same};
use crate::{Signal, Slot, args};

named![
    exec_one_kernel,
    exec_2_kernels_100_times,
    exec_update,
    exec_update_fuzz,
    exec_in_three_dimensions,
    exec_with_shared_memory,
    exec_on_views_of_one_buffer,
    barriers_only_where_needed,
    memory_barrier,
    speed_exec_time,
    ring_laps,
    many_threads,
    drop_in_flight,
];

const ONE: [u32; 3] = [1, 1, 1];

fn exec_one_kernel(Subject { device, .. }: &Subject) -> Check {
    let (a, b) = (upload(device, &counting(0, 640))?, upload(device, &[5; 640])?);
    let (sum, done) = (device.buffer(2560)?, Signal::new(0));
    device
        .queue()
        .exec(&load(device, kernels::add)?, [10, 1, 1], [&sum, &a, &b])
        .signal(&done, 1)
        .submit()?;
    done.wait(1)?;
    holds(&sum, &counting(5, 640))
}

fn exec_2_kernels_100_times(Subject { device, .. }: &Subject) -> Check {
    let (add, a, b) =
        (load(device, kernels::add_scalar)?, upload(device, &counting(0, 64))?, device.buffer(256)?);
    let mut bound =
        device.queue().exec(&add, ONE, args![&b, &a, 1]).exec(&add, ONE, args![&a, &b, 1]).bind()?;
    (0..100).try_for_each(|_| bound.submit())?;
    holds(&a, &counting(200, 64))
}

fn exec_update(Subject { device, .. }: &Subject) -> Check {
    let (add, zeros, result) = (load(device, kernels::add_scalar)?, device.buffer(768)?, device.buffer(768)?);
    let (groups, amount) = (Slot::new([3, 1, 1]), Slot::new(1u32));
    let mut bound = device.queue().exec(&add, &groups, args![&result, &zeros, &amount]).bind()?;
    bound.submit()?;
    bound.set(&groups, ONE)?.set(&amount, 2)?.submit()?;
    holds(&result, &[[2; 64], [1; 64], [1; 64]].concat())
}

/// Each submission changes some of a launch's slots while the last may still run.
fn exec_update_fuzz(Subject { device, .. }: &Subject) -> Check {
    let add = load(device, kernels::add_scalar)?;
    let mut expected: Vec<_> = (0..4).map(|index| counting(1000 * index, 256)).collect();
    let buffers: Vec<_> = expected.iter().map(|words| upload(device, words)).collect::<Result<_, _>>()?;
    let (target, source) = (Slot::new(buffers[0].clone()), Slot::new(buffers[1].clone()));
    let (groups, amount) = (Slot::new(ONE), Slot::new(0u32));
    let mut bound = device.queue().exec(&add, &groups, args![&target, &source, &amount]).bind()?;
    for &[to, step, count, value] in super::subject::noise(1, 4 * 50).as_chunks().0 {
        let (to, count) = (usize::from(to % 4), usize::from(count % 4) + 1);
        let from = (to + 1 + usize::from(step % 3)) % 4;
        bound.set(&target, buffers[to].clone())?.set(&source, buffers[from].clone())?;
        bound.set(&groups, [count as u32, 1, 1])?.set(&amount, value.into())?.submit()?;
        (0..64 * count).for_each(|index| expected[to][index] = expected[from][index] + u32::from(value));
    }
    buffers.iter().zip(&expected).try_for_each(|(buffer, words)| holds(buffer, words))
}

fn exec_in_three_dimensions(Subject { device, .. }: &Subject) -> Check {
    let (width, height, depth) = (12, 10, 4);
    let (program, result) = (load(device, kernels::coordinates)?, device.buffer(4 * 12 * 10 * 4)?);
    device.queue().exec(&program, [3, 5, 2], args![&result, width, height]).submit()?;
    let place =
        |index: u32| (index % width) | (index / width % height) << 10 | (index / width / height) << 20;
    holds(&result, &(0..width * height * depth).map(place).collect::<Vec<_>>())
}

fn exec_with_shared_memory(Subject { device, .. }: &Subject) -> Check {
    let mut words = counting(0, 768);
    let (source, result) = (upload(device, &words)?, device.buffer(3072)?);
    device.queue().exec(&load(device, kernels::reverse)?, [3, 1, 1], [&result, &source]).submit()?;
    words.chunks_mut(256).for_each(<[u32]>::reverse);
    holds(&result, &words)
}

fn exec_on_views_of_one_buffer(Subject { device, .. }: &Subject) -> Check {
    let arena = upload(device, &counting(0, 192))?;
    let (input, result) = (arena.view(256, 256)?, arena.view(512, 256)?);
    device.queue().exec(&load(device, kernels::add)?, ONE, [&result, &input, &input]).submit()?;
    holds(&arena, &(0..128).chain((128..256).step_by(2)).collect::<Vec<_>>())
}

fn barriers_only_where_needed(Subject { device, .. }: &Subject) -> Check {
    let (add, arena) = (load(device, kernels::add_scalar)?, device.buffer(1024)?);
    let [a, b, c, d] = [0, 256, 512, 768].map(|offset| arena.view(offset, 256).expect("it is inside"));
    let mut queue = device.queue();
    queue.exec(&add, ONE, args![&b, &a, 1]).exec(&add, ONE, args![&c, &a, 2]);
    ensure!(queue.barriers() == 0, "two readers of one range got a barrier");
    // A read after a write, a write after a read, and a write after a write.
    queue.exec(&add, ONE, args![&d, &b, 10]).exec(&add, ONE, args![&b, &c, 20]).copy(&b, &a);
    ensure!(queue.barriers() == 3, "three conflicts got {} barriers", queue.barriers());
    queue.submit()?;
    holds(&arena, &[[0; 64], [0; 64], [2; 64], [11; 64]].concat())
}

/// The host rewrites what a kernel has just read, so any stale cache shows.
fn memory_barrier(Subject { device, .. }: &Subject) -> Check {
    let (add, done) = (load(device, kernels::add_scalar)?, Signal::new(0));
    let (input, output) = (device.host_buffer(256)?, device.host_buffer(256)?);
    let (mut queue, mut words) = (device.queue(), [0u32; 64]);
    for step in 1..=64 {
        input.store(0, counting(step, 64).as_bytes())?;
        queue.flush(&input).memory_barrier().exec(&add, ONE, args![&output, &input, 1]).invalidate(&output);
        queue.signal(&done, u64::from(step)).submit()?;
        done.wait(step.into())?;
        output.load(0, words.as_mut_bytes())?;
        same(&words, &counting(step + 1, 64))?;
    }
    Ok(())
}

fn speed_exec_time(Subject { device, .. }: &Subject) -> Check {
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?);
    let launch = || time(device, &mut device.queue(), |queue| _ = queue.exec(&add, ONE, args![&b, &a, 3]));
    let nanoseconds = launch().and(launch())?;
    holds(&b, &[3; 64])?;
    report(format!("{:.1} us", nanoseconds / 1e3))
}

/// More submissions than any ring holds, with no wait among them.
fn ring_laps(subject: &Subject) -> Check {
    let (device, laps) = (&subject.device, 3000);
    let (accumulate, ones) = (load(device, kernels::accumulate)?, upload(device, &[1; 64])?);
    let (total, history) = (device.buffer(256)?, device.buffer(4 * laps)?);
    let ([mut compute, mut copy], timeline) = (subject.queues(), Signal::new(0));
    for lap in 0..laps {
        compute
            .wait(&timeline, 2 * lap)
            .exec(&accumulate, ONE, [&total, &ones])
            .signal(&timeline, 2 * lap + 1)
            .submit()?;
        copy.wait(&timeline, 2 * lap + 1).copy(history.view(4 * lap, 4)?, total.view(0, 4)?);
        copy.signal(&timeline, 2 * lap + 2).submit()?;
    }
    holds(&history, &counting(1, laps as usize))
}

fn many_threads(Subject { device, .. }: &Subject) -> Check {
    let work = |thread: u32| -> Check {
        let (add, done) = (load(device, kernels::add_scalar)?, Signal::new(0));
        for step in 1..=20 {
            let (a, b) = (upload(device, &counting(step, 64))?, device.buffer(256)?);
            device.queue().exec(&add, ONE, args![&b, &a, thread]).signal(&done, u64::from(step)).submit()?;
            done.wait(step.into())?;
            holds(&b, &counting(step + thread, 64))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(1000 * thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a test does not panic"))
    })
}

/// Whatever is allocated next would take over memory that was freed too early.
fn drop_in_flight(Subject { device, .. }: &Subject) -> Check {
    let (total, mut later) = (device.buffer(256)?, Vec::new());
    for step in 1..=20 {
        let (accumulate, source) = (load(device, kernels::accumulate)?, upload(device, &[step; 64])?);
        device.queue().exec(&accumulate, ONE, [&total, &source]).bind()?.submit()?;
        drop((accumulate, source));
        later.push(upload(device, &[u32::MAX; 64])?);
    }
    holds(&total, &[210; 64])?;
    later.iter().try_for_each(|buffer| holds(buffer, &[u32::MAX; 64]))
}
