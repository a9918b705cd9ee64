//! Failures that users of other runtimes have met, and that no other test covers.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::time::{Duration, Instant};

use hcq::mock::accounting;
use hcq::{Device, Error, Recording, RecordingBuilder, Replay, Target};
use hcq_test_support::{Outcome, Skip, Trial, trials};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::time::ClockId;
use nix::unistd::{ForkResult, alarm, fork};

use crate::process::memory;
use crate::{INPUT_WORDS, run_frames, summing};

const MOCKS: [&str; 2] = ["mock:a630", "mock:gfx1200"];

pub fn trials() -> Vec<Trial> {
    trials![
        a_forked_child_cannot_touch_its_parents_gpu,
        a_hang_is_named_and_awaited_asleep,
        a_large_load_takes_neither_memory_nor_page_cache,
        webgpu_makes_nothing_for_a_replay,
    ]
}

fn a_forked_child_cannot_touch_its_parents_gpu() -> Outcome {
    const OPENS: usize = 20;
    for name in MOCKS {
        let device = Device::open(name).unwrap();
        let mut replay = Replay::new(&device, &summing(device.target())).unwrap();
        device.synchronize().unwrap();
        // SAFETY: the only other thread is the mock's, which is idle, and the child never returns.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            let uses = [run_frames(&mut replay, 1, drop), device.buffer(4).map(drop), device.synchronize()];
            let is_refused = uses
                .iter()
                .all(|outcome| outcome.as_ref().is_err_and(|error| error.to_string().contains("forked")));
            drop((replay, device));
            // New threads take the stacks of the parent's, and new locks land all over parking_lot's table.
            alarm::set(120);
            let own = (1..=OPENS).try_for_each(|count| {
                Vec::leak(vec![0u8; 64 * count]);
                let own = Device::open(name)?;
                run_frames(&mut Replay::new(&own, &summing(own.target()))?, 2, drop)
            });
            std::process::exit(i32::from(!is_refused || own.is_err()));
        };
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        run_frames(&mut replay, 3, drop).unwrap();
    }
    Ok(())
}

/// The share of a core is reported, and the number of wakings is what is held to a limit.
fn a_hang_is_named_and_awaited_asleep() -> Outcome {
    accounting::start_timing();
    let cpu = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap()) - accounting::cpu_time();
    for name in MOCKS {
        let device = Device::open(&format!("{name},hang=1,timeout=1")).unwrap();
        let mut replay = Replay::new(&device, &summing(device.target())).unwrap();
        replay.set_input("x", &[0; 4 * INPUT_WORDS]).and_then(|()| replay.submit()).unwrap();
        let (start, before, counters) = (Instant::now(), cpu(), device.counters());
        let error = replay.wait().unwrap_err();
        println!("{name}: {:.2}% of a core", 100.0 * (cpu() - before).div_duration_f64(start.elapsed()));
        let (calls, text) = (device.counters() - counters, error.to_string());
        assert!(calls.ioctls <= 3 && calls.usb_transfers + calls.usb_polls < 2500, "{calls:?}");
        assert!(matches!(error, Error::Timeout { .. }) && text.contains("from 0 to 1"), "{text}");
        assert!(text.contains(r#"compute queue, with the kernels ["weigh", "gather", "show"]"#), "{text}");
    }
    Ok(())
}

fn a_large_load_takes_neither_memory_nor_page_cache() -> Outcome {
    let (folder, mut builder) =
        (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), RecordingBuilder::new(Target::Gfx1200));
    let path = folder.path().join("big.hcq");
    (0..20).for_each(|byte| _ = builder.constant(vec![byte; 40_000_000]));
    builder.finish().and_then(|recording| recording.save(&path)).unwrap();
    let file = File::open(&path).unwrap();
    nix::fcntl::posix_fadvise(&file, 0, 0, nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
    if cached(&file) > 1 << 20 || fs::write("/proc/self/clear_refs", "5").is_err() {
        return Err(Skip("this system cannot show a file's page cache or a peak of memory".into()));
    }
    let device = Device::open("mock:gfx1200,prompt,discard").unwrap();
    let (resident, counters, start) = (memory("VmRSS:"), device.counters(), Instant::now());
    let _replay = Replay::new(&device, &Recording::load(&path).unwrap()).unwrap();
    let (rate, transfers) =
        (0.8 / start.elapsed().as_secs_f64(), (device.counters() - counters).usb_transfers as f64 / 800.0);
    let [growth, cached] =
        [memory("VmHWM:").saturating_sub(resident), cached(&file)].map(|bytes| bytes as f64 / 1e6);
    println!(
        "{rate:.2} GB/s, {transfers:.2} transfers a MB, {growth:.1} MB of memory and {cached:.1} MB of page cache"
    );
    assert!(growth < 64.0 && cached < 64.0 && transfers <= 12.5);
    Ok(())
}

/// The bytes of a file that are in the page cache.
fn cached(file: &File) -> u64 {
    let mapping = memmap2::MmapOptions::new().map_raw_read_only(file).unwrap();
    let mut pages = vec![0u8; mapping.len().div_ceil(4096)];
    // SAFETY: the range is mapped, and there is a byte for each of its pages.
    let failed =
        unsafe { nix::libc::mincore(mapping.as_mut_ptr().cast(), mapping.len(), pages.as_mut_ptr()) };
    assert_eq!(failed, 0);
    pages.iter().map(|page| u64::from(page & 1) * 4096).sum()
}

fn webgpu_makes_nothing_for_a_replay() -> Outcome {
    let device = Device::open("webgpu").map_err(|error| Skip(error.to_string()))?;
    let mut replay = Replay::new(&device, &summing(Target::WebGpu)).unwrap();
    let before = device.counters();
    run_frames(&mut replay, 1000, drop).unwrap();
    let made = device.counters() - before;
    assert!(before.objects >= 6 && (made.submits, made.objects) == (1000, 0), "{made:?}");
    Ok(())
}
