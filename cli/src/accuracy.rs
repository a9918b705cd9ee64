//! Compares a model's results with the sample that its recording carries.

use std::fmt;

use anyhow::{Context, Result};
use hcq::{DType, Recording};
use hcq_model::{Array, Model, NEXT};
use serde::Serialize;

const SINGLE_LIMIT: f64 = 1e-4;
const HALF_LIMIT: f64 = 5e-3;

#[derive(Serialize)]
pub struct Accuracy {
    pub passed: bool,
    /// The largest error that an output may have.
    pub limit: f64,
    pub outputs: Vec<Distance>,
    /// The parts of the first output. A small one can be far off in relative terms, so they are not judged.
    slices: Vec<Distance>,
}

#[derive(Serialize)]
pub struct Distance {
    name: String,
    /// The L2 distance from the reference, relative to the reference's norm unless that is zero.
    pub error: f64,
    largest_difference: f64,
}

impl Accuracy {
    /// Runs one frame of a freshly loaded model.
    pub fn measure(model: &mut Model, recording: &Recording, limit: Option<f64>) -> Result<Self> {
        let sample = recording.sample().context("there is no reference: compile the model with --sample")?;
        for port in recording.inputs().chain(recording.states()) {
            if let Some(bytes) = sample.inputs.get(&port.name) {
                model.set_array(&port.name, &Array { ty: port.ty.clone(), bytes: bytes.to_vec() })?;
            }
        }
        model.run()?;
        let (mut outputs, mut slices) = (Vec::new(), Vec::new());
        let ports =
            recording.outputs().map(|port| ("", port)).chain(recording.states().map(|port| (NEXT, port)));
        for (index, (prefix, port)) in ports.enumerate() {
            let Some(bytes) = sample.outputs.get(&port.name) else { continue };
            let name = format!("{prefix}{}", port.name);
            let (got, wanted) =
                (model.array(&name)?.to_f32(), Array { ty: port.ty.clone(), bytes: bytes.to_vec() }.to_f32());
            outputs.push(Distance::between(name, &got, &wanted));
            for (name, range) in model.slices().into_iter().flatten().filter(|_| index == 0) {
                slices.push(Distance::between(name.clone(), &got[range.clone()], &wanted[range.clone()]));
            }
        }
        let is_half = recording.metadata.contains_key(hcq_model::HALF_PRECISION)
            || recording.inputs().chain(recording.outputs()).any(|port| port.ty.dtype == DType::F16);
        let limit = limit.unwrap_or(if is_half { HALF_LIMIT } else { SINGLE_LIMIT });
        Ok(Self { passed: outputs.iter().all(|output| output.error <= limit), limit, outputs, slices })
    }
}

impl Distance {
    fn between(name: String, got: &[f32], wanted: &[f32]) -> Self {
        let (mut distance, mut norm, mut largest_difference) = (0.0, 0.0, 0.0f64);
        for (&got, &wanted) in got.iter().zip(wanted) {
            let difference = match (f64::from(got) - f64::from(wanted)).abs() {
                _ if got == wanted || (got.is_nan() && wanted.is_nan()) => 0.0,
                difference if difference.is_nan() => f64::INFINITY,
                difference => difference,
            };
            distance += difference.powi(2);
            norm += if wanted.is_finite() { f64::from(wanted).powi(2) } else { 0.0 };
            largest_difference = largest_difference.max(difference);
        }
        Self {
            name,
            error: f64::sqrt(if norm > 0.0 { distance / norm } else { distance }),
            largest_difference,
        }
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{:<40} {:>14} {:>18}", "", "relative error", "largest difference")?;
        for (kind, distances) in [("output", &self.outputs), ("slice", &self.slices)] {
            for Distance { name, error, largest_difference } in distances {
                writeln!(
                    out,
                    "{kind:<6} {:<33} {error:>14.1e} {largest_difference:>18.1e}",
                    format!("{name:?}")
                )?;
            }
        }
        writeln!(out, "{} the limit of {:e}", if self.passed { "within" } else { "past" }, self.limit)
    }
}
