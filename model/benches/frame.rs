//! The host's CPU time for a camera frame, without the time spent in a mock, and its traffic.
//!
//! It runs `driving-tiny` from the folder that `HCQ_TEST_MODELS` names.

use std::env;
use std::time::Duration;

use hcq::mock::accounting;
use hcq::{Device, SharedMemory};
use hcq_model::camera::{Controls, Nv12, Picture, Runner, Settings, View};
use hcq_model::{MESA_SUBCOMMAND, Options};
use nix::time::ClockId;

const FRAMES: usize = 200;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if env::args().nth(1).as_deref() == Some(MESA_SUBCOMMAND) {
        return Ok(hcq_model::serve_mesa()?);
    }
    let (path, mut options) =
        (hcq_test_support::model("driving-tiny.onnx").map_err(|skip| skip.0)?, Options::from_env());
    options.mesa.helper = vec![env::current_exe()?.into()];
    let (adreno, radeon, layout) =
        (Device::open("mock:a630")?, Device::open("mock:gfx1200,prompt")?, Nv12::COMMA_3X);
    let frames = (0..36).map(|_| SharedMemory::new(layout.size() as u64)).collect::<Result<Vec<_>, _>>()?;
    let view = |number: usize| View {
        picture: Picture::Shared(&frames[number % frames.len()]),
        layout,
        matrix: [[0.0; 3]; 3],
    };
    let cpu =
        || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(|now| Duration::from(now) - accounting::cpu_time());
    accounting::start_timing();
    for device in [&adreno, &radeon] {
        let settings = Settings { warp_device: Some(adreno.clone()), ..Settings::new(layout) };
        let mut runner =
            Runner::new(device, &[hcq_model::recording(&path, device.target(), &options)?], settings)?;
        let mut run = |frames| {
            (0..frames).try_for_each(|frame| {
                runner.run(&[view(2 * frame), view(2 * frame + 1)], &Controls::default()).map(drop)
            })
        };
        run(18)?;
        let (start, calls) = (cpu()?, [adreno.counters(), radeon.counters()]);
        run(FRAMES)?;
        let (time, mean) = ((cpu()? - start) / FRAMES as u32, |count| count as f64 / FRAMES as f64);
        let [ioctls, transfers] =
            [(adreno.counters() - calls[0]).ioctls, (radeon.counters() - calls[1]).usb_transfers].map(mean);
        println!(
            "warp on mock:a630, model on {}: {time:.0?}, {ioctls:.1} ioctls, {transfers:.1} USB transfers",
            device.name()
        );
    }
    Ok(())
}
