//! The time of each feature of the core, from small to large. `HCQ_BENCH_DEVICES` lists the devices.

#[path = "../tests/radeon/tally.rs"]
#[expect(dead_code, reason = "no frame is timed here")]
mod tally;

use std::time::{Duration, Instant};

use hcq::conformance::kernels;
use hcq::profile::{Detail, Profiler};
use hcq::{Device, Recorder, Recording, Replay, Result};

/// Prints the best of a few runs at each size.
fn row(
    name: &str,
    sizes: [usize; 3],
    mut work: impl FnMut(usize) -> Result<Box<dyn FnMut() -> Result<()>>>,
) -> Result<()> {
    print!("| {name} |");
    for size in sizes {
        let (mut run, mut best) = (work(size)?, Duration::MAX);
        for _ in 0..4 {
            let start = Instant::now();
            run()?;
            best = best.min(start.elapsed());
        }
        print!(" {best:.2?} |");
    }
    println!();
    Ok(())
}

fn main() -> Result<()> {
    const BYTES: [usize; 3] = [4, 1 << 20, 1 << 30];
    const LAUNCHES: [usize; 3] = [2, 1000, 10_000];
    for name in std::env::var("HCQ_BENCH_DEVICES").as_deref().unwrap_or("auto").split_whitespace() {
        let start = Instant::now();
        let device = Device::open(name)?;
        println!(
            "\n{} opened in {:.2?}; 4 B, 1 MiB and 1 GiB, or 2, 1,000 and 10,000 launches",
            device.info().description,
            start.elapsed()
        );
        let buffer = |size: usize| device.buffer(size as u64);
        let tally = |size| tally::tally(device.target(), size);
        row("allocate", BYTES, |size| {
            let device = device.clone();
            Ok(Box::new(move || device.buffer(size as u64).and_then(|_| device.synchronize())))
        })?;
        row("upload", BYTES, |size| {
            let (buffer, bytes) = (buffer(size)?, vec![1; size]);
            Ok(Box::new(move || buffer.write(0, &bytes).and_then(|()| buffer.device().synchronize())))
        })?;
        row("download", BYTES, |size| {
            let (buffer, mut bytes) = (buffer(size)?, vec![1; size]);
            Ok(Box::new(move || buffer.read(0, &mut bytes)))
        })?;
        row("copy", BYTES, |size| {
            let (to, from) = (buffer(size)?, buffer(size)?);
            Ok(Box::new(move || {
                to.device().queue().copy(&to, &from).submit().and_then(|()| to.device().synchronize())
            }))
        })?;
        row("launch and record", LAUNCHES, |size| {
            let (device, program, buffers) = (
                device.clone(),
                device.program(&kernels::accumulate(device.target()))?,
                [buffer(256)?, buffer(256)?],
            );
            Ok(Box::new(move || {
                let recorder = Recorder::start(&device)?;
                (0..size).try_for_each(|_| device.queue().exec(&program, [1; 3], &buffers).submit())?;
                recorder.finish().and_then(|_| device.synchronize())
            }))
        })?;
        row("save and load", LAUNCHES, |size| {
            let (device, recording, file) =
                (device.clone(), tally(size), tempfile::NamedTempFile::new().expect("a temporary file"));
            Ok(Box::new(move || {
                recording.save(&file).and_then(|()| Replay::new(&device, &Recording::load(&file)?)).map(drop)
            }))
        })?;
        row("replay", LAUNCHES, |size| {
            let mut replay = Replay::new(&device, &tally(size))?;
            Ok(Box::new(move || replay.run()))
        })?;
        row("trace", LAUNCHES, |size| {
            let (device, mut replay) = (device.clone(), Replay::new(&device, &tally(size))?);
            Ok(Box::new(move || {
                Profiler::start(&[&device], Detail::Commands)
                    .and_then(|profiler| replay.run().and_then(|()| profiler.finish()))
                    .map(drop)
            }))
        })?;
    }
    Ok(())
}
