//! Test cases as ONNX lays them out: `model.onnx`, and a folder of inputs and expected outputs for each frame.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use hcq::{DType, TensorType};
use hcq_model::{Array, Error, Model, Options};
use hcq_test_support::{Outcome, model};
use prost::Message;

use crate::bench::Bench;
use crate::proto;

/// The types that are supported, by ONNX's numbers.
pub const TYPES: [(i32, DType); 7] = [
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::Bool),
    (10, DType::F16),
];

pub type Arrays = BTreeMap<String, Array>;

pub struct Case(pub PathBuf);

/// What an output is held to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accuracy {
    /// The project's limit for its type.
    Plain,
    /// The project's limit for half precision, with the model compiled for that.
    Lowered,
    /// The limit on each element that ONNX sets for its own tests, some of which give only four digits.
    Onnx,
}

#[derive(Debug)]
pub enum Failure {
    Refused(Error),
    Wrong(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl Case {
    pub fn named(name: &str) -> Outcome<Self> {
        Ok(Self(model("cases")?.join(name)))
    }

    /// The cases of a group, in alphabetical order.
    pub fn all(group: &str) -> Outcome<Vec<Self>> {
        let entries = fs::read_dir(Self::named(group)?.0).expect("`.ci/models` writes the cases");
        let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        folders.sort();
        Ok(folders.into_iter().map(Self).collect())
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap().display().to_string()
    }

    pub fn model(&self) -> PathBuf {
        self.0.join("model.onnx")
    }

    /// The inputs and the expected outputs of each frame.
    pub fn frames(&self) -> impl Iterator<Item = (Arrays, Arrays)> {
        let folders = (0..).map(|frame| self.0.join(format!("test_data_set_{frame}")));
        let arrays = |folder: &Path, role: &str| {
            let files = (0..).map_while(|number| fs::read(folder.join(format!("{role}_{number}.pb"))).ok());
            files.filter_map(|bytes| array(&bytes)).collect()
        };
        let found = folders.take_while(|folder| folder.is_dir());
        found.map(move |folder| (arrays(&folder, "input"), arrays(&folder, "output")))
    }

    /// Runs every frame, and gives the largest distance from what is expected.
    pub fn run(&self, bench: &Bench, accuracy: Accuracy) -> Result<f64, Failure> {
        let run = || {
            let examples = self.frames().next().expect("a case has a frame").0;
            let options = Options { examples, fp16: accuracy == Accuracy::Lowered, ..bench.options.clone() };
            let mut model = Model::load(&bench.device, self.model(), &options)?;
            self.frames().try_fold(0.0, |worst: f64, (inputs, outputs)| {
                inputs.iter().try_for_each(|(name, array)| model.set_array(name, array))?;
                model.run()?;
                Ok(worst.max(check(&model, &outputs, accuracy)?))
            })
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(Failure::Wrong("it panics".into())))
    }
}

/// A tensor and its name, unless it is of a kind that no model that compiles has.
fn array(bytes: &[u8]) -> Option<(String, Array)> {
    let tensor = proto::Tensor::decode(bytes).ok()?;
    let dtype = TYPES.iter().find(|(number, _)| *number == tensor.data_type)?.1;
    let ty = TensorType::new(dtype, Vec::from_iter(tensor.dims.iter().map(|&length| length as usize)));
    let narrow =
        tensor.int32_data.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size()));
    let floats = tensor.float_data.iter().flat_map(|value| value.to_le_bytes());
    let bytes = tensor.raw_data.iter().copied().chain(narrow).chain(floats).collect();
    Some((tensor.name, Array { ty, bytes }))
}

/// Holds a model's outputs to an accuracy, and gives their largest distance.
pub fn check(model: &Model, expected: &Arrays, accuracy: Accuracy) -> Result<f64, Failure> {
    if let Some(output) = model.outputs().iter().find(|output| !expected.contains_key(&output.name)) {
        return Err(Failure::Wrong(format!("nothing is expected of {:?}", output.name)));
    }
    expected.iter().try_fold(0.0, |worst: f64, (name, wanted)| {
        let found = model.array(name)?;
        let distance = distance(&found, wanted);
        let pairs = found.to_f32().into_iter().zip(wanted.to_f32()).enumerate();
        let is_far = |(a, b): (f32, f32)| {
            a.is_nan() != b.is_nan() || (a - b).abs() > 1e-7 + 1e-3 * b.abs().min(f32::MAX)
        };
        let differing: Vec<_> = pairs.filter(|&(_, pair)| is_far(pair)).take(6).collect();
        let passes = match accuracy {
            Accuracy::Onnx => distance.is_finite() && differing.is_empty(),
            Accuracy::Plain if wanted.ty.dtype != DType::F16 => distance <= 1e-4,
            Accuracy::Plain | Accuracy::Lowered => distance <= 5e-3,
        };
        if passes {
            return Ok(worst.max(distance));
        }
        let (ty, wanted) = (&found.ty, &wanted.ty);
        Err(Failure::Wrong(format!("{name:?} is {ty} for {wanted}, off by {distance:.1e}: {differing:?}")))
    })
}

/// The relative L2 distance. It is infinite if types, integers or non-finite values differ.
fn distance(found: &Array, wanted: &Array) -> f64 {
    if found.ty != wanted.ty || !matches!(wanted.ty.dtype, DType::F32 | DType::F16) {
        return if found == wanted { 0.0 } else { f64::INFINITY };
    }
    let (mut error, mut size) = (0.0, 0.0);
    for (found, wanted) in found.to_f32().into_iter().zip(wanted.to_f32()) {
        if found.is_finite() && wanted.is_finite() {
            error += (f64::from(found) - f64::from(wanted)).powi(2);
            size += f64::from(wanted).powi(2);
        } else if found != wanted && !(found.is_nan() && wanted.is_nan()) {
            return f64::INFINITY;
        }
    }
    if error == 0.0 { 0.0 } else { (error / size).sqrt() }
}

/// Holds each case to the project's limit for its type.
pub fn assert_all_match<'c>(bench: &Bench, cases: impl IntoIterator<Item = &'c Case>) {
    assert_none(
        cases.into_iter().filter_map(|case| Some((case.name(), case.run(bench, Accuracy::Plain).err()?))),
    );
}

/// Fails with every case that went wrong, and not only the first.
pub fn assert_none(failures: impl IntoIterator<Item = (String, Failure)>) {
    let describe = |(name, failure)| match failure {
        Failure::Refused(error) => format!("{name} is refused: {error}"),
        Failure::Wrong(problem) => format!("{name} is wrong: {problem}"),
    };
    let failures: Vec<_> = failures.into_iter().map(describe).collect();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}
