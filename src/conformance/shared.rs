//! Memory that other processes map, and replays that share or borrow buffers.

use zerocopy::IntoBytes;

use super::subject::{counting, holds_bytes, noise, upload};
use super::{Check, Subject, ensure, kernels, named, refused, same};
use crate::{DType, Recording, RecordingBuilder, Replay, SharedMemory, Signal, Target, TensorType};

named![
    shared_memory_is_synchronised_both_ways,
    replay_reads_a_different_buffer_each_frame,
    replay_refuses_buffers_that_it_cannot_borrow,
    included_recordings_chain_and_siblings_share_states,
];

const ONE: [u32; 3] = [1, 1, 1];

fn row() -> TensorType {
    TensorType::new(DType::I32, [64])
}

/// `total += x`, and `y = x`.
fn summing(target: Target) -> Check<Recording> {
    let mut builder = RecordingBuilder::new(target);
    let (x, y, total) =
        (builder.input("x", row()), builder.output("y", row()), builder.state("total", row()));
    builder.exec("sum", &kernels::accumulate(target), ONE, [total, x]).copy(y, x);
    Ok(builder.finish()?)
}

/// One size is whole pages, as a dma-buf is, and the other is not.
fn shared_memory_is_synchronised_both_ways(Subject { device, .. }: &Subject) -> Check {
    for size in [8192, 5001] {
        let (memory, done) = (SharedMemory::new(size)?, Signal::new(0));
        let (imported, private) = (device.import(&memory)?, device.buffer(size)?);
        for round in 1..4 {
            let (up, down, mut seen) = (noise(round, size), noise(round + 100, size), vec![0; size as usize]);
            memory.write(0, &up)?;
            device.queue().flush(&imported).copy(&private, &imported).submit()?;
            holds_bytes(&private, &up)?;
            private.write(0, &down)?;
            device
                .queue()
                .copy(&imported, &private)
                .invalidate(&imported)
                .signal(&done, round as u64)
                .submit()?;
            done.wait(round.into())?;
            memory.read(0, &mut seen)?;
            same(&seen, &down)?;
        }
        refused(memory.write(size - 1, &[0; 2]), "outside shared memory")?;
    }
    Ok(())
}

fn replay_reads_a_different_buffer_each_frame(Subject { device, .. }: &Subject) -> Check {
    let mut replay = Replay::new(device, &summing(device.target())?)?;
    let frames = [upload(device, &[1; 64])?, upload(device, &[10; 80])?, upload(device, &[100; 64])?];
    for frame in frames.iter().cycle().take(7) {
        replay.lend_input("x", frame)?;
        replay.submit()?;
    }
    same(&replay.output("y")?, [1u32; 64].as_bytes())?;
    replay.set_input("x", [1000u32; 64].as_bytes())?;
    replay.run()?;
    same(&replay.state("total")?, [1223u32; 64].as_bytes())
}

fn replay_refuses_buffers_that_it_cannot_borrow(subject: &Subject) -> Check {
    let device = &subject.device;
    let mut replay = Replay::new(device, &summing(device.target())?)?;
    refused(replay.lend_input("x", &device.buffer(255)?), "was lent 255")?;
    refused(replay.lend_input("x", &device.buffer(300)?.view(1, 256)?), "offset 1")?;
    refused(replay.lend_input("x", &replay.state_buffer("total")?), "that the replay writes")?;
    refused(replay.lend_input("x", &subject.peer()?.buffer(256)?), "another device")?;
    refused(replay.run(), "never set")
}

fn included_recordings_chain_and_siblings_share_states(Subject { device, .. }: &Subject) -> Check {
    let (part, mut builder) = (summing(device.target())?, RecordingBuilder::new(device.target()));
    let x = builder.input("x", row());
    let first = builder.include(&part, &[x], "")?;
    builder.include(&part, &[first["total"]], "second/")?;
    let mut both = Replay::new(device, &builder.finish()?)?;
    let mut sibling = both.sibling(device, &part)?;
    ensure!(both.states().len() == 2 && both.outputs().len() == 2);
    sibling.set_input("x", counting(0, 64).as_bytes())?;
    sibling.run()?;
    both.set_input("x", [5u32; 64].as_bytes())?;
    both.run()?;
    same(&both.output("second/y")?, counting(5, 64).as_bytes())
}
