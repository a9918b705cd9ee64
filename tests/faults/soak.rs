//! Many frames, across the wraps of the GPUs' counters.
//!
//! The last to come is that of the copy ring's pointer, after a lap of 1 MiB. A frame adds over 110 bytes to it.

use hcq::{Device, Replay};
use hcq_test_support::{Outcome, Trial, trial};

use crate::process::{holdings, memory};
use crate::{is_exhaustive, run_frames, summing};

pub fn trials() -> Vec<Trial> {
    let chips = if is_exhaustive() { &["gfx1200", "gfx1100", "gfx1201"][..] } else { &["gfx1200"] };
    let radeons = chips.iter().map(|chip| format!("mock:{chip},prompt,timeline=4294963000"));
    let devices = ["mock:a630,timestamp=4294965000".to_owned()].into_iter().chain(radeons);
    devices.map(|name| trial(format!("soak::{name}"), move || soak(&name))).collect()
}

fn soak(name: &str) -> Outcome {
    let (device, frames) = (Device::open(name).unwrap(), if is_exhaustive() { 1_000_000 } else { 10_000 });
    let mut marks = Vec::new();
    let note = |frame| {
        marks.extend([frames / 4, frames - 1].contains(&frame).then(|| (holdings(), memory("VmRSS:"))))
    };
    run_frames(&mut Replay::new(&device, &summing(device.target())).unwrap(), frames, note).unwrap();
    println!("{frames} frames: {marks:?}");
    assert!(marks[0].0 == marks[1].0 && marks[1].1 < marks[0].1 + (2 << 20), "{marks:?}");
    Ok(())
}
