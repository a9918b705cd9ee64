//! What launches, replays and frames cost in transfers and allocations, with the GPU running as late as it may.

use std::time::Duration;

use hcq::conformance::kernels;
use hcq::{Counters, Replay, Signal, Slot, args};
use hcq_mock::CountingAllocator;
use hcq_mock::radeon::Radeon;
use hcq_test_support::Outcome;

use crate::rig::{Rig, as_words, noise, read_words};
use crate::tally::{HEAD_SIZE, INPUT_SIZE, OUTPUT_SIZE, frame, tally};

const LATE: &str = "gfx1200,late=1";
/// Enough to lap the compute ring many times.
const RUNS: u32 = 1000;
/// A few packets. Anything like a tensor on the slow path is far above it.
const MOST_STREAM_BYTES: f64 = 512.0;

/// Runs frames whose inputs all differ, and checks their outputs.
pub struct Frames {
    pub replay: Replay,
    inputs: Vec<u8>,
    output: Vec<u8>,
}

impl Frames {
    pub fn new(rig: &Rig) -> Self {
        let replay = Replay::new(&rig.device, &frame(rig.device.target())).unwrap();
        Self { replay, inputs: noise(2, 2 * INPUT_SIZE), output: vec![0; OUTPUT_SIZE] }
    }

    pub fn submit(&mut self, index: u32) -> hcq::Result<()> {
        self.replay.set_input("x", &self.inputs[index as usize..][..INPUT_SIZE])?;
        self.replay.submit()
    }

    pub fn check(&mut self, index: u32) -> hcq::Result<()> {
        self.replay.read_output("y", &mut self.output)?;
        let input = &self.inputs[index as usize..][..INPUT_SIZE];
        let is_sum = |sums: &[u8], terms: &[u8], amount| {
            let add = |&term| u32::from_le_bytes(term).wrapping_add(amount).to_le_bytes();
            terms.as_chunks().0.iter().map(add).eq(sums.as_chunks().0.iter().copied())
        };
        let (head, tail) = self.output.split_at(HEAD_SIZE);
        assert!(is_sum(head, &input[..HEAD_SIZE], 99), "frame {index}");
        assert!(is_sum(tail, &input[INPUT_SIZE - tail.len()..], 7), "frame {index}");
        Ok(())
    }

    pub fn run(&mut self, index: u32) -> hcq::Result<()> {
        self.submit(index)?;
        self.check(index)
    }
}

/// From the check of the link until both queues are ready.
pub fn opening_cold_and_warm() -> Outcome {
    let mut radeon = Radeon::new(LATE).unwrap();
    for (start, most) in [("cold", 1400), ("warm", 800)] {
        let before = radeon.counts().transfers;
        let rig = Rig::on(radeon, "");
        let Counters { usb_transfers, usb_polls, .. } = rig.device.counters();
        println!("{start}: {usb_transfers} transfers, and {usb_polls} in repeated polls");
        assert!(usb_transfers <= most);
        assert_eq!(usb_transfers + usb_polls, rig.radeon.counts().transfers - before);
        Frames::new(&rig).run(0).unwrap();
        radeon = rig.radeon.clone();
        rig.finish()?;
    }
    Ok(())
}

pub fn a_launch_and_its_wait() -> Outcome {
    let rig = Rig::new(LATE);
    let (add, ones, sums) =
        (rig.program(kernels::add), rig.words(&[1; 64]), [[0; 64]; 2].map(|zeros| rig.words(&zeros)));
    assert_eq!(read_words(&ones), [1; 64]);
    let cost = rig.cost(RUNS, |index| {
        let (to, from) = (&sums[1 - index as usize % 2], &sums[index as usize % 2]);
        rig.device.queue().exec(&add, [1, 1, 1], [to, from, &ones]).submit().unwrap();
        rig.device.synchronize().unwrap();
    });
    assert!(cost.transfers <= 12.0 && cost.stream_bytes <= MOST_STREAM_BYTES && cost.dispatches == 1.0);
    assert_eq!(read_words(&sums[0]), [RUNS; 64]);
    rig.finish()
}

pub fn a_replay_of_100_kernels() -> Outcome {
    let rig = Rig::new(LATE);
    let mut replay = Replay::new(&rig.device, &tally(rig.device.target(), 100)).unwrap();
    replay.run().unwrap();
    let cost = rig.cost(RUNS, |_| replay.run().unwrap());
    assert!(cost.transfers <= 8.0 && cost.stream_bytes <= MOST_STREAM_BYTES && cost.dispatches == 100.0);
    assert_eq!(as_words(&replay.state("tally").unwrap()), [100 * (RUNS + 1); 64]);
    rig.finish()
}

pub fn a_frame_of_400_kb_up_100_kernels_and_26_kb_down() -> Outcome {
    let rig = Rig::new(LATE);
    let mut frames = Frames::new(&rig);
    frames.run(RUNS).unwrap();
    let cost = rig.cost(RUNS, |index| frames.run(index).unwrap());
    assert!(cost.transfers <= 12.0 && cost.stream_bytes <= MOST_STREAM_BYTES && cost.dispatches == 100.0);
    rig.finish()
}

pub fn a_frame_with_a_short_deadline() -> Outcome {
    let rig = Rig::new(LATE);
    let mut frames = Frames::new(&rig);
    frames.run(0).unwrap();
    let cost = rig.cost(20, |index| {
        frames.submit(index).unwrap();
        let (signal, value) = frames.replay.finished();
        signal.wait_for(value, Duration::from_millis(1900)).unwrap();
        frames.check(index).unwrap();
    });
    assert!(cost.transfers <= 20.0);
    rig.finish()
}

pub fn building_a_replay_and_running_it_once() -> Outcome {
    let rig = Rig::new(LATE);
    let cost = rig.cost(1, |_| Frames::new(&rig).run(0).unwrap());
    assert!(
        cost.transfers <= 60.0 && cost.stream_bytes <= 2.0 * MOST_STREAM_BYTES && cost.dispatches == 100.0
    );
    rig.finish()
}

pub fn a_changed_slot_rewrites_only_its_word() -> Outcome {
    let rig = Rig::new(LATE);
    let (add_scalar, amount, done) = (rig.program(kernels::add_scalar), Slot::new(0u32), Signal::new(0));
    let (buffers, mut queue) = ([[0; 64]; 2].map(|zeros| rig.words(&zeros)), rig.device.queue());
    for step in 0..99 {
        queue.exec(&add_scalar, [1, 1, 1], args![&buffers[1 - step % 2], &buffers[step % 2], 0u32]);
    }
    queue.exec(&add_scalar, [1, 1, 1], args![&buffers[0], &buffers[1], &amount]);
    let mut bound = queue.signal(&done, 1).bind().unwrap();
    bound.submit().unwrap();
    done.wait(1).unwrap();
    let uploaded = rig.radeon.counts().dma_bytes_out;
    let cost = rig.cost(10, |index| {
        bound.set(&amount, index + 1).unwrap().submit().unwrap();
        rig.device.synchronize().unwrap();
    });
    assert!(cost.transfers <= 13.0 && cost.stream_bytes <= MOST_STREAM_BYTES);
    assert_eq!(rig.radeon.counts().dma_bytes_out, uploaded);
    assert_eq!(read_words(&buffers[0]), [55; 64]);
    rig.finish()
}

pub fn steady_frames_allocate_nothing() -> Outcome {
    let rig = Rig::new(LATE);
    let start = CountingAllocator::count();
    let mut frames = Frames::new(&rig);
    (0..3).for_each(|index| frames.run(index).unwrap());
    let warm = CountingAllocator::count();
    assert!(warm > start, "the allocator counts nothing");
    (3..100).for_each(|index| frames.run(index).unwrap());
    assert_eq!(CountingAllocator::count(), warm);
    rig.finish()
}

pub fn allocation_is_free_and_small_uploads_travel_together() -> Outcome {
    let rig = Rig::new(LATE);
    let mut buffers = Vec::new();
    let allocating = rig.cost(300, |index| buffers.push(rig.words(&[index; 250])));
    assert_eq!(allocating.transfers, 0.0);
    let reading = rig.cost(1, |_| assert_eq!(read_words(&buffers[299]), [299; 250]));
    assert!(reading.transfers <= 15.0);
    assert!(buffers.iter().zip(0..).all(|(buffer, index)| read_words(buffer) == [index; 250]));
    rig.finish()
}

/// tinygrad takes 778 transfers to upload as much, and 1,026 to download it.
pub fn copies_of_64_mib() -> Outcome {
    let rig = Rig::new(LATE);
    let (bytes, buffer) = (noise(3, 1 << 20).repeat(64), rig.device.buffer(64 << 20).unwrap());
    let up = rig.cost(1, |_| buffer.write(0, &bytes).unwrap());
    let down = rig.cost(1, |_| assert!(buffer.to_vec().unwrap() == bytes));
    assert!(up.transfers <= 800.0 && down.transfers <= 920.0);
    assert!(up.stream_bytes + down.stream_bytes < bytes.len() as f64 / 1000.0);
    rig.finish()
}
