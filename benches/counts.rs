//! The transfers and ioctls of each kind of work on a mock, as JSON. beside_tinygrad.py sets tinygrad's next to them.

#[path = "../tests/radeon/tally.rs"]
mod tally;

use hcq::conformance::kernels::{self, WORDS_PER_GROUP};
use hcq::mock::radeon::Radeon;
use hcq::{Counters, Device, Replay, Result};
use hcq_amdgpu::FirmwareFolder;
use serde_json::{Value, json};

/// Enough to lap the rings.
const RUNS: u32 = 1000;

/// Repeated polls count too, as they do for tinygrad.
fn calls(counters: Counters) -> f64 {
    (counters.usb_transfers + counters.usb_polls + counters.ioctls) as f64
}

fn mean(device: &Device, runs: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    device.synchronize()?;
    let start = device.counters();
    (0..runs).try_for_each(|_| work())?;
    Ok(calls(device.counters() - start) / f64::from(runs))
}

fn steady_work(device: &Device) -> Result<Value> {
    let add = device.program(&kernels::add(device.target()))?;
    let [a, b, c] = [(); 3].map(|()| device.buffer_with(&[0; 4 * WORDS_PER_GROUP]));
    let arguments = [&a?, &b?, &c?];
    let launch =
        || device.queue().exec(&add, [1, 1, 1], arguments).submit().and_then(|()| device.synchronize());

    let tally = tally::tally(device.target(), 100);
    let mut replay = Replay::new(device, &tally)?;
    let mut frames = Replay::new(device, &tally::frame(device.target()))?;
    let (input, mut output) = (vec![1; tally::INPUT_SIZE], vec![0; tally::OUTPUT_SIZE]);
    let frame = || {
        frames.set_input("x", &input)?;
        frames.run()?;
        frames.read_output("y", &mut output)
    };
    Ok(json!({
        "launch and wait": mean(device, RUNS, launch)?,
        "build a replay of 100 kernels and run it": mean(device, 1, || Replay::new(device, &tally)?.run())?,
        "replay 100 kernels and wait": mean(device, RUNS, || replay.run())?,
        "frame": mean(device, RUNS, frame)?,
    }))
}

fn main() -> Result<()> {
    // With `prompt` a wait is one poll. The firmware is the installed one, which tinygrad is given too.
    let mock = Radeon::new("gfx1200,prompt").expect("these are a mock's name and option");
    let boot = || Device::over_usb(Box::new(mock.connect()), &FirmwareFolder::default(), "");
    let cold = calls(boot()?.counters());
    let device = boot()?;
    let warm = calls(device.counters());
    let mut radeon = steady_work(&device)?;
    (radeon["cold boot"], radeon["warm boot"]) = (cold.into(), warm.into());

    let mut adreno = steady_work(&Device::open("mock:a630")?)?;
    adreno["MiB taken at open"] =
        (1..100).find(|size| Device::open(&format!("mock:a630,memory={size}")).is_ok()).into();
    println!("{}", json!({ "gfx1200": radeon, "a630": adreno }));
    Ok(())
}
