//! Record, save, load and replay.

use zerocopy::IntoBytes;

use super::subject::{counting, holds, load, upload};
use super::{Check, Subject, ensure, kernels, named, refused, same};
use crate::{Binding, DType, Recorder, Recording, RecordingBuilder, Replay, Signal, TensorType, args};

named![
    record_save_load_replay,
    record_state_and_host_writes,
    record_views_of_one_arena,
    record_two_devices,
    replay_shares_scratch,
    replay_keeps_unchanged_inputs,
    replay_with_device_buffers,
    replay_refuses_bad_inputs,
];

const ONE: [u32; 3] = [1, 1, 1];

fn row() -> TensorType {
    TensorType::new(DType::I32, [64])
}

fn through_a_file(recording: &Recording) -> Check<Recording> {
    let mut bytes = Vec::new();
    recording.write_to(&mut bytes).expect("a vector takes any bytes");
    let loaded = Recording::read_from(&bytes[..])?;
    ensure!(loaded == *recording, "the recording changed in its file");
    Ok(loaded)
}

/// Runs a frame from input `x` to output `y`.
fn frame(replay: &mut Replay, x: &[u32], y: &[u32]) -> Check {
    replay.set_input("x", x.as_bytes())?;
    replay.run()?;
    same(&replay.output("y")?, y.as_bytes())
}

fn record_save_load_replay(Subject { device, .. }: &Subject) -> Check {
    let (add, add_scalar) = (load(device, kernels::add)?, load(device, kernels::add_scalar)?);
    let weights = upload(device, &[100; 64])?;
    let [x, a, b, y] = [(); 4].map(|()| device.buffer(256));
    let (x, a, b, y, ready) = (x?, a?, b?, y?, Signal::new(0));

    let mut recorder = Recorder::start(device)?;
    x.write(0, counting(0, 64).as_bytes())?;
    device.queue().wait(&ready, 1).exec(&add_scalar, ONE, args![&y, &b, 1]).submit()?;
    device.queue().exec(&add, ONE, [&a, &x, &weights]).copy(&b, &a).signal(&ready, 1).submit()?;
    holds(&y, &counting(101, 64))?;
    recorder.input("x", row(), &x)?.output("y", row(), &y)?;
    let recording = through_a_file(&recorder.finish()?)?;
    ensure!(recording.commands().len() == 3 && recording.constant_size() == 256);

    weights.write(0, &[0; 256])?;
    let mut replay = Replay::new(device, &recording)?;
    (0..5).try_for_each(|step| frame(&mut replay, &counting(7 * step, 64), &counting(7 * step + 101, 64)))
}

/// `total` carries over from frame to frame, and `partial` is reset by the host in each.
fn record_state_and_host_writes(Subject { device, .. }: &Subject) -> Check {
    let (add, accumulate) = (load(device, kernels::add)?, load(device, kernels::accumulate)?);
    let (x, total) = (device.host_buffer(256)?, upload(device, &[1000; 64])?);
    let (partial, y) = (device.buffer(256)?, device.buffer(256)?);

    let mut recorder = Recorder::start(device)?;
    recorder.input("x", row(), &x)?.output("y", row(), &y)?;
    partial.write(0, [20u32; 64].as_bytes())?;
    let mut queue = device.queue();
    queue.flush(&x).exec(&accumulate, ONE, [&total, &x]).exec(&accumulate, ONE, [&partial, &x]);
    queue.exec(&add, ONE, [&y, &total, &partial]).submit()?;
    let mut replay = Replay::new(device, &through_a_file(&recorder.finish()?)?)?;

    frame(&mut replay, &[1; 64], &[1022; 64])?;
    frame(&mut replay, &[2; 64], &[1025; 64])?;
    same(&replay.state("state0")?, [1003u32; 64].as_bytes())?;
    replay.reset_states()?;
    frame(&mut replay, &[3; 64], &[1026; 64])
}

/// The input is changed in place, and the output is part of a larger result.
fn record_views_of_one_arena(Subject { device, .. }: &Subject) -> Check {
    let (accumulate, add_scalar) = (load(device, kernels::accumulate)?, load(device, kernels::add_scalar)?);
    let arena = upload(device, &[5; 256])?;
    let (x, bias, results) = (arena.view(0, 256)?, arena.view(256, 256)?, arena.view(512, 512)?);

    let mut recorder = Recorder::start(device)?;
    let mut queue = device.queue();
    queue.exec(&accumulate, ONE, [&x, &bias]).exec(
        &add_scalar,
        [2, 1, 1],
        args![&results, &arena.view(0, 512)?, 1],
    );
    queue.submit()?;
    recorder.input("x", row(), &x)?.output("y", row(), &results.view(4, 256)?)?;
    let mut replay = Replay::new(device, &through_a_file(&recorder.finish()?)?)?;
    [0, 50].into_iter().try_for_each(|first| {
        frame(&mut replay, &counting(first, 64), &[counting(first + 7, 63), vec![6]].concat())
    })
}

fn record_two_devices(subject: &Subject) -> Check {
    let (device, peer) = (&subject.device, subject.peer()?);
    let (here, there) = (load(device, kernels::add_scalar)?, load(peer, kernels::add_scalar)?);
    let (x, a, b, y) = (device.buffer(256)?, device.buffer(256)?, peer.buffer(256)?, peer.buffer(256)?);

    let (mut recorder, ready) = (Recorder::across(&[device, peer])?, Signal::new(0));
    device.queue().exec(&here, ONE, args![&a, &x, 1]).signal(&ready, 1).submit()?;
    peer.queue().wait(&ready, 1).copy(&b, &a).exec(&there, ONE, args![&y, &b, 10]).submit()?;
    recorder.input("x", row(), &x)?.output("y", row(), &y)?;
    let recording = through_a_file(&recorder.finish()?)?;
    refused(Replay::new(device, &recording), "2 device")?;
    let mut replay = Replay::load(&[device, peer], &recording, &Default::default())?;
    (0..5).try_for_each(|step| frame(&mut replay, &counting(step, 64), &counting(step + 11, 64)))
}

/// `y = x + length`, through a scratch buffer for each step.
pub(super) fn chain(subject: &Subject, length: u32) -> Check<Recording> {
    let target = subject.device.target();
    let (mut builder, kernel) = (RecordingBuilder::new(target), kernels::add_scalar(target));
    let mut value = builder.input("x", row());
    for step in 1..=length {
        let next = if step == length { builder.output("y", row()) } else { builder.scratch(256) };
        builder.exec(format!("step {step}"), &kernel, ONE, [next.into(), value.into(), Binding::Scalar(1)]);
        value = next;
    }
    Ok(builder.finish()?)
}

fn replay_shares_scratch(subject: &Subject) -> Check {
    let mut replay = Replay::new(&subject.device, &chain(subject, 50)?)?;
    let least = subject.device.link().backend.preferred_alignment() + 256;
    ensure!(replay.scratch_size() == least, "two live buffers take {} bytes", replay.scratch_size());
    ensure!(replay.barriers() == 49, "a chain of 50 has {} barriers", replay.barriers());
    frame(&mut replay, &counting(0, 64), &counting(50, 64))
}

/// Every subset of four inputs of odd sizes is changed in turn.
fn replay_keeps_unchanged_inputs(Subject { device, .. }: &Subject) -> Check {
    let (mut builder, sizes) = (RecordingBuilder::new(device.target()), [3, 700, 0, 257]);
    for size in sizes {
        let ty = TensorType::new(DType::U8, [size]);
        let (input, output) =
            (builder.input(size.to_string(), ty.clone()), builder.output(size.to_string(), ty));
        builder.copy(output, input);
    }
    let (mut replay, mut values) = (Replay::new(device, &builder.finish()?)?, [0; 4]);
    for subset in (0..16u8).rev() {
        for (index, size) in sizes.into_iter().enumerate().filter(|(index, _)| subset >> index & 1 == 1) {
            values[index] = 16 * index as u8 + subset;
            replay.set_input(&size.to_string(), &vec![values[index]; size])?;
        }
        replay.run()?;
        for (size, value) in sizes.into_iter().zip(values) {
            same(&replay.output(&size.to_string())?, &vec![value; size])?;
        }
    }
    replay.input_in_place("3")?.store(1, &[99])?;
    replay.run()?;
    same(&replay.output("3")?, &[values[0], 99, values[0]])
}

fn replay_with_device_buffers(subject: &Subject) -> Check {
    let device = &subject.device;
    let mut replay = Replay::new(device, &chain(subject, 2)?)?;
    let (source, result, ready) = (upload(device, &counting(30, 64))?, device.buffer(256)?, Signal::new(0));
    let input = replay.input_buffer("x")?;
    replay.submit_after(&ready, 1)?;
    let (finished, value) = replay.finished();
    device.copy_queue().wait(finished, value).copy(&result, replay.output_buffer("y")?).submit()?;
    device.copy_queue().copy(input, source).signal(&ready, 1).submit()?;
    holds(&result, &counting(32, 64))
}

fn replay_refuses_bad_inputs(subject: &Subject) -> Check {
    let mut replay = Replay::new(&subject.device, &chain(subject, 1)?)?;
    refused(replay.run(), "never set: [\"x\"]")?;
    refused(replay.output("y"), "no value")?;
    refused(replay.set_input("z", &[0; 256]), "no input \"z\"")?;
    refused(replay.set_input("x", &[0; 255]), "int32[64], of 256 bytes, not 255")?;
    frame(&mut replay, &[1; 64], &[2; 64])
}
