//! Whole models against onnxruntime.

use hcq_test_support::{Outcome, Trial};

use crate::bench::{Bench, DEVICES, is_exhaustive};
use crate::case::{Accuracy, Case, Failure, assert_none};
use crate::on;

const TRAINED: [&str; 6] =
    ["magika", "minilm", "text-detector", "text-reader", "voice-sequence", "voice-step"];
/// With their weights rounded to half precision, onnxruntime itself is off by more than the limit.
const NEED_FULL_WEIGHTS: [&str; 2] = ["text-reader", "voice-sequence"];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    let mut add = |devices: &[&'static str], name: String, accuracy: Accuracy| {
        let title = format!("models::{name}::{accuracy:?}");
        trials.extend(on(devices, &title, move |bench| matches(bench, &name, accuracy)));
    };
    // PoCL is slow to compile, so it gets only the first. `state::feeds_back` steps the second on the other kinds of GPU.
    let stepped = if is_exhaustive() { 0..5 } else { 2..3 };
    for (name, devices) in [("driving-tiny", 0..6), ("driving-tiny-state", stepped), ("driving", 0..5)] {
        add(&DEVICES[devices], format!("benchmark/{name}"), Accuracy::Plain);
    }
    for (number, name) in TRAINED.into_iter().enumerate() {
        let mock = DEVICES[1 + number % 4];
        add(
            &if is_exhaustive() { DEVICES.to_vec() } else { vec![DEVICES[0], mock] },
            format!("trained/{name}"),
            Accuracy::Plain,
        );
        if !NEED_FULL_WEIGHTS.contains(&name) {
            add(&DEVICES[..1], format!("trained/{name}"), Accuracy::Lowered);
        }
    }
    // The command's own tests run these two on every device.
    for name in ["driver-monitoring", "resnet18"].into_iter().filter(|_| is_exhaustive()) {
        [Accuracy::Plain, Accuracy::Lowered]
            .into_iter()
            .for_each(|accuracy| add(&DEVICES, format!("benchmark/{name}"), accuracy));
    }
    trials
}

fn matches(bench: &Bench, name: &str, accuracy: Accuracy) -> Outcome {
    let distance: Result<_, Failure> = Case::named(name)?.run(bench, accuracy);
    let distance = distance.inspect(|distance| eprintln!("{name} is off by {distance:.1e}"));
    assert_none(distance.err().map(|failure| (name.into(), failure)));
    Ok(())
}
