//! Attention against onnxruntime. `tests/reference/attention.py` writes the cases.

use hcq_test_support::Outcome;

use crate::bench::Bench;
use crate::case::{Case, assert_all_match};

pub fn fuses_where_rows_stay_apart(bench: &Bench) -> Outcome {
    let cases = Case::all("attention")?;
    assert!(cases.len() >= 10);
    assert_all_match(bench, &cases);
    for case in cases {
        let kernels =
            hcq_model::recording_for(&bench.device, case.model(), &bench.options).unwrap().launches();
        assert_eq!(kernels == 1, case.name().starts_with("fused"), "{} has {kernels} kernels", case.name());
    }
    Ok(())
}
