//! Times other plans for each kernel on a real device, and keeps the fastest.

use std::time::{Duration, Instant};

use hcq::{Device, RecordingBuilder, Replay};

use crate::kernel::Launch;
use crate::target::Compiler;
use crate::{Options, Result};

/// The most plans of one kernel that are tried.
const RANKS: usize = 24;
const LAUNCHES: u32 = 40;
const RUNS: usize = 5;
/// Another plan must take less than this share of the best time so far, or it is noise.
const MARGIN: f64 = 0.98;

/// Where kernels are timed, and for how long.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// A device of the target.
    pub device: Device,
    /// No further plan is tried after this. The kernels take turns, each from its best guess down.
    pub budget: Duration,
}

/// The best rank for each of `count` kernels, which `generate` writes by number and rank.
pub fn tune(
    Tuning { device, budget }: &Tuning,
    count: usize,
    generate: impl Fn(usize, usize) -> Option<Launch>,
    compiler: &Compiler,
    options: &Options,
) -> Result<Vec<usize>> {
    let (start, quiet) = (Instant::now(), Options { progress: None, ..options.clone() });
    let mut best = vec![(0, Duration::MAX); count];
    for rank in (0..RANKS).take_while(|_| start.elapsed() < *budget) {
        options.report("tuning", rank, RANKS);
        let (numbers, launches): (Vec<_>, Vec<_>) =
            (0..count).filter_map(|number| Some((number, generate(number, rank)?))).unzip();
        let kernels =
            compiler.compile(&Vec::from_iter(launches.iter().map(|launch| launch.kernel.clone())), &quiet)?;
        for ((number, launch), kernel) in
            numbers.into_iter().zip(launches).zip(kernels).take_while(|_| start.elapsed() < *budget)
        {
            options.watch.check("kernels to be tuned")?;
            let time = match time(device, &kernel, &launch) {
                // It does not fit this device.
                Err(hcq::Error::Invalid(_)) if rank > 0 => continue,
                time => time?,
            };
            log::debug!("kernel {number} rank {rank}: {:.2} us, {}", time.as_secs_f64() * 1e6, launch.design);
            if time.as_secs_f64() < best[number].1.as_secs_f64() * MARGIN {
                best[number] = (rank, time);
            }
        }
    }
    Ok(best.into_iter().map(|(rank, _)| rank).collect())
}

/// One launch in a chain, in which each waits for the last.
fn time(device: &Device, kernel: &hcq::Kernel, launch: &Launch) -> hcq::Result<Duration> {
    let mut builder = RecordingBuilder::new(device.target());
    let sizes = launch
        .kernel
        .buffers
        .iter()
        .map(|buffer| u64::from(buffer.array.len) * buffer.array.element.bytes() as u64);
    let arguments: Vec<_> = sizes.map(|size| builder.kept(size, None)).collect();
    (0..LAUNCHES)
        .for_each(|_| _ = builder.exec("candidate", kernel, launch.groups, arguments.iter().copied()));
    let mut replay = Replay::new(device, &builder.finish()?)?;
    (0..RUNS).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        replay.run().map(|()| best.min(start.elapsed() / LAUNCHES))
    })
}
