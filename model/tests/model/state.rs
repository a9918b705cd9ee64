//! State that stays on the GPU.

use hcq::Recording;
use hcq_model::{Model, compile};
use hcq_test_support::Outcome;

use crate::bench::Bench;
use crate::case::{Accuracy, Case, check};

/// From a saved file, and with each input written straight after the last frame was submitted. Only the end is read.
pub fn feeds_back(bench: &Bench) -> Outcome {
    let (case, mut file) = (Case::named("benchmark/driving-tiny-state")?, Vec::new());
    compile(case.model(), bench.device.target(), &bench.options).unwrap().write_to(&mut file).unwrap();
    let mut model = Model::new(&bench.device, &Recording::read_from(&file[..]).unwrap()).unwrap();
    let mut expected = Vec::new();
    for (inputs, outputs) in case.frames() {
        inputs.iter().for_each(|(name, array)| model.set_array(name, array).unwrap());
        model.submit().unwrap();
        expected.push(outputs);
    }
    assert!(expected.len() == 200 && expected[199].len() == 4);
    check(&model, &expected[199], Accuracy::Plain).unwrap();
    Ok(())
}
