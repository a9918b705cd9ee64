//! Seeded random graphs against onnxruntime. `tests/reference/random_graphs.py` writes them.

use hcq::Target;
use hcq_test_support::Outcome;

use crate::bench::Bench;
use crate::case::{Case, assert_all_match};

/// WebGPU runs them all, and the others share them out.
pub fn graphs(bench: &Bench) -> Outcome {
    let target = bench.device.target();
    let (first, step) = if target == Target::WebGpu { (0, 1) } else { (target as usize % 4, 4) };
    let cases = Case::all("random")?;
    assert!(cases.len() >= 100);
    assert_all_match(bench, cases.iter().skip(first).step_by(step));
    Ok(())
}
