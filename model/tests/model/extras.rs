//! Models that use WebGPU's subgroups and cooperative matrices, on a Mesa that is new enough to have both.

use std::env;
use std::process::Command;

use hcq_model::Model;
use hcq_test_support::{Outcome, Trial, model, trial};

use crate::attention;
use crate::bench::Bench;
use crate::case::{Case, assert_all_match};

const DRIVER: &str = "VK_DRIVER_FILES";

pub fn trials() -> Vec<Trial> {
    vec![
        on_new_mesa("extras::products_match", products_match),
        on_new_mesa("extras::attention", attention::fuses_where_rows_stay_apart),
        on_new_mesa("extras::another_adapter_refuses_them", another_adapter_refuses_them),
    ]
}

/// The test runs in a process of its own, since the environment chooses the Vulkan driver.
fn on_new_mesa(name: &'static str, test: fn(&Bench) -> Outcome) -> Trial {
    trial(name, move || {
        let driver = model("lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json")?;
        if env::var_os(DRIVER).is_some_and(|own| own == driver) {
            return test(&Bench::open("webgpu,matrices=true")?);
        }
        let mut itself = Command::new(env::current_exe().unwrap());
        let output =
            itself.args(["--exact", name]).env(DRIVER, driver).env("HCQ_TEST_NO_SKIP", "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains(" 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })
}

/// Whole models take Mesa minutes to compile.
fn products_match(bench: &Bench) -> Outcome {
    let cases = Case::all("products")?;
    assert!(cases.len() >= 5);
    assert_all_match(bench, &cases);
    Ok(())
}

fn another_adapter_refuses_them(bench: &Bench) -> Outcome {
    let products = Case::all("products")?.into_iter().map(|case| (case, "webgpu", "matrices of 8x8"));
    let attention =
        (Case::named("attention/fused-causal")?, "webgpu,limits=default", "subgroups of 8 threads");
    for (case, other, need) in products.chain([attention]) {
        let recording = hcq_model::recording_for(&bench.device, case.model(), &bench.options).unwrap();
        let error = Model::new(&Bench::open(other)?.device, &recording).err().expect(need).to_string();
        assert!(error.contains(need), "{error}");
    }
    Ok(())
}
