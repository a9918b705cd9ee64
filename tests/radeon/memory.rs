//! VRAM, copies and rings.

use hcq::conformance::kernels;
use hcq::{Error, Replay, Signal};
use hcq_test_support::Outcome;

use crate::counts::Frames;
use crate::rig::{CHIPS, Rig, as_words, noise, read_words};
use crate::tally::tally;

pub fn frames_run_on_every_chip_and_with_a_small_bar() -> Outcome {
    for chip in CHIPS {
        for options in ["", ",small-bar", ",traces"] {
            let rig = Rig::new(&format!("{chip}{options}"));
            let mut frames = Frames::new(&rig);
            (0..3).for_each(|index| frames.run(index).unwrap());
            drop(frames);
            rig.finish()?;
        }
    }
    Ok(())
}

pub fn reused_memory_is_zeroed() -> Outcome {
    let rig = Rig::new("gfx1200,late=2");
    for size in [1, 300, 70_000, 3 << 20] {
        drop(rig.device.buffer_with(&vec![0xAB; size]).unwrap());
        rig.device.synchronize().unwrap();
        assert!(rig.device.buffer(size as u64).unwrap().to_vec().unwrap() == vec![0; size]);
    }
    rig.finish()
}

pub fn exhausted_vram_is_an_error_that_passes() -> Outcome {
    let rig = Rig::new("gfx1200");
    let large = rig.device.buffer(10 << 30).unwrap();
    let error = rig.device.buffer(10 << 30).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { size, .. } if size == 10 << 30), "{error}");
    assert!(error.to_string().contains("bytes of VRAM are free"), "{error}");
    drop(large);
    let end = rig.device.buffer(10 << 30).unwrap().view((10 << 30) - 8, 8).unwrap();
    end.write(4, &[1; 4]).unwrap();
    assert_eq!(end.to_vec().unwrap(), [0, 0, 0, 0, 1, 1, 1, 1]);
    rig.finish()
}

/// Sizes crowd around those at which a transfer changes its path.
pub fn random_copies_agree_with_a_plain_vector() -> Outcome {
    const SIZE: usize = 3 << 20;
    const EDGES: [usize; 8] = [4, 256, 512, 16 << 10, 256 << 10, 512 << 10, 768 << 10, 1 << 20];
    for seed in 0..3 {
        let (rig, mut rng) = (Rig::new(&format!("gfx1201,torn,late={seed}")), fastrand::Rng::with_seed(seed));
        let (buffer, source) = (rig.device.host_buffer(SIZE as u64).unwrap(), noise(seed, SIZE));
        let (mut model, mut queue) = (vec![0; SIZE], rig.device.queue());
        for step in 0..150 {
            let len = (rng.choice(EDGES).unwrap() + rng.usize(..12)).saturating_sub(8).max(1);
            let [low, high] = [0, SIZE / 2]
                .map(|half| half + (rng.usize(..SIZE / 2 - len) & !rng.usize(..2).wrapping_mul(3)));
            let (at, other) = if rng.bool() { (low, high) } else { (high, low) };
            let view = |offset| buffer.view(offset as u64, len as u64).unwrap();
            let mut seen = vec![0; len];
            match rng.u8(..6) {
                0 | 1 => {
                    view(at).write(0, &source[other..][..len]).unwrap();
                    model[at..][..len].copy_from_slice(&source[other..][..len]);
                    continue;
                }
                2 => {
                    queue.copy(&view(at), &view(other)).submit().unwrap();
                    model.copy_within(other..other + len, at);
                    continue;
                }
                3 => view(at).read(0, &mut seen).unwrap(),
                _ => {
                    queue.invalidate(view(other)).invalidate(view(at)).submit().unwrap();
                    rig.device.synchronize().unwrap();
                    view(at).load(0, &mut seen).unwrap();
                }
            }
            assert!(seen == model[at..][..len], "seed {seed}, step {step}: {len} bytes at {at}");
        }
        assert!(buffer.to_vec().unwrap() == model, "seed {seed}");
        rig.finish()?;
    }
    Ok(())
}

pub fn the_timeline_rolls_over_unnoticed() -> Outcome {
    // A frame takes three values, so these starts put the rollover before each of its segments.
    for start in [1u64 << 31, 1 << 32].into_iter().flat_map(|edge| edge - 9..edge - 6) {
        let rig = Rig::with("gfx1200,late=4", &format!("timeline={start}"));
        let mut frames = Frames::new(&rig);
        (0..5).for_each(|index| frames.run(index).unwrap());
        drop(frames);
        rig.finish()?;
    }
    Ok(())
}

pub fn the_compute_ring_holds_back_a_host_that_never_waits() -> Outcome {
    let rig = Rig::new("gfx1100,late=5");
    let (accumulate, ones, sum) =
        (rig.program(kernels::accumulate), rig.words(&[1; 64]), rig.words(&[0; 64]));
    let (mut queue, mut replay) =
        (rig.device.queue(), Replay::new(&rig.device, &tally(rig.device.target(), 10)).unwrap());
    for _ in 0..300 {
        queue.exec(&accumulate, [1, 1, 1], [&sum, &ones]).submit().unwrap();
        replay.submit().unwrap();
    }
    assert_eq!(read_words(&sum), [300; 64]);
    assert_eq!(as_words(&replay.state("tally").unwrap()), [3000; 64]);
    rig.finish()
}

pub fn the_copy_ring_is_lapped_by_one_submission() -> Outcome {
    const COPIES: u32 = 70_000;
    let rig = Rig::new("gfx1200,late=6");
    let words: Vec<u32> = (0..COPIES).collect();
    let (source, target, mut queue) =
        (rig.words(&words), rig.words(&vec![0; words.len()]), rig.device.copy_queue());
    for (from, to) in (0..u64::from(COPIES)).zip((0..u64::from(COPIES)).rev()) {
        queue.copy(target.view(4 * to, 4).unwrap(), source.view(4 * from, 4).unwrap());
    }
    queue.submit().unwrap();
    assert!(read_words(&target).iter().eq(words.iter().rev()));
    rig.finish()
}

/// Each turn is a segment on both rings, and all of them do not fit the compute ring at once.
pub fn launches_and_copies_alternate_in_one_submission() -> Outcome {
    let rig = Rig::new("gfx1200,late=7");
    let (accumulate, ones, done) = (rig.program(kernels::accumulate), rig.words(&[1; 64]), Signal::new(0));
    let (a, b, mut queue) = (rig.device.host_buffer(256).unwrap(), rig.words(&[0; 64]), rig.device.queue());
    queue.flush(&a);
    for _ in 0..200 {
        queue.copy(&b, &a).exec(&accumulate, [1, 1, 1], [&b, &ones]).copy(&a, &b);
    }
    queue.invalidate(&a).signal(&done, 1).submit().unwrap();
    done.wait(1).unwrap();
    let mut sum = [0; 256];
    a.load(0, &mut sum).unwrap();
    assert_eq!(as_words(&sum), [200; 64]);
    rig.finish()
}
