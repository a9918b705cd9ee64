//! How well the profiler puts the clocks of six mock devices on the host's.
//!
//! Each device takes a timestamp, 100 ms after the one before. The host notes when it started each and saw it end,
//! and so knows every interval to within those two windows. It prints how far the profile's intervals are from
//! the host's.

use std::thread;
use std::time::{Duration, Instant};

use hcq::Device;
use hcq::profile::{Detail, Profiler};

const DEVICES: [&str; 6] =
    ["mock:a630", "mock:gfx1100", "mock:gfx1200", "mock:a630", "mock:gfx1201", "mock:gfx1200"];
const INTERVAL: Duration = Duration::from_millis(100);
/// The try with the narrowest window counts, since the host knows its time best.
const TRIES: usize = 10;

fn main() -> hcq::Result<()> {
    let devices: Vec<_> = DEVICES.into_iter().map(Device::open).collect::<Result<_, _>>()?;
    let profiler = Profiler::start(&Vec::from_iter(&devices), Detail::Submissions)?;
    let mut windows = Vec::new();
    for device in &devices {
        thread::sleep(INTERVAL);
        for _ in 0..TRIES {
            let before = Instant::now();
            device.queue().memory_barrier().submit()?;
            device.synchronize()?;
            windows.push((before.elapsed(), before));
        }
    }
    let profile = profiler.finish()?;
    let tries: Vec<_> = windows.into_iter().zip(&profile.events).collect();
    let offset = |tries: &[((Duration, Instant), &hcq::profile::Event)]| {
        let ((width, before), event) =
            tries.iter().min_by_key(|(window, _)| *window).expect("there was a try");
        event.start.as_secs_f64() - (*before + *width / 2 - profile.origin).as_secs_f64()
    };
    let offsets: Vec<_> = tries.chunks(TRIES).map(offset).collect();
    for ((name, offset), bound) in DEVICES.iter().zip(&offsets).zip(&profile.clock_errors) {
        println!(
            "{name:<13} {:+7.1} us from the host's reading; the profile states {bound:.0?}",
            offset * 1e6
        );
    }
    let spread =
        offsets.iter().copied().fold(f64::MIN, f64::max) - offsets.iter().copied().fold(f64::MAX, f64::min);
    println!("worst pair: {:.3}% of {INTERVAL:?}", 100.0 * spread / INTERVAL.as_secs_f64());
    Ok(())
}
