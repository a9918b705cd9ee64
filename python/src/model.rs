//! Compiling, loading and running a model.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use hcq::{DType, Device, Port};
use hcq_model::{Dimension, FileKind, NEXT, NumpyArray, find_port};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::errors::{Outcome, invalid};
use crate::waiting::{Closing, watch};

/// An array's type as numpy names it, its shape and its bytes.
#[derive(FromPyObject)]
pub struct Given<'py>(String, Vec<usize>, PyReadonlyArray1<'py, u8>);

/// A name, a type and a shape.
type Described = (String, String, Vec<usize>);

pub fn dtype(name: &str) -> Outcome<DType> {
    Ok(match name {
        "float32" => DType::F32,
        "float16" => DType::F16,
        "bool" => DType::Bool,
        "uint8" => DType::U8,
        "int8" => DType::I8,
        "int32" => DType::I32,
        "int64" => DType::I64,
        _ => return Err(invalid(format!("the type {name} is not supported"))),
    })
}

impl Given<'_> {
    fn array(&self) -> Outcome<NumpyArray<'_>> {
        let dtype = (self.0 != "float64").then(|| dtype(&self.0)).transpose()?;
        Ok(NumpyArray { dtype, shape: self.1[..].into(), bytes: self.2.as_slice().map_err(invalid)?.into() })
    }
}

#[pyclass(frozen)]
pub struct Options(pub hcq_model::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        helper: Vec<OsString>,
        fp16: bool,
        cache: bool,
        shapes: BTreeMap<String, Vec<usize>>,
        examples: BTreeMap<String, Given<'_>>,
    ) -> Outcome<Self> {
        let mut options =
            hcq_model::Options { fp16, shapes, watch: watch(), ..hcq_model::Options::from_env() };
        options.mesa.helper = helper;
        options.cache.take_if(|_| !cache);
        for (name, given) in examples {
            options.examples.extend(given.array()?.example().map(|array| (name, array)));
        }
        Ok(Self(options))
    }

    fn compile(&self, py: Python<'_>, source: PathBuf, target: &str, output: PathBuf) -> Outcome {
        let target = target.parse()?;
        Ok(py.detach(|| {
            Ok::<_, hcq_model::Error>(hcq_model::recording(source, target, &self.0)?.save(output)?)
        })?)
    }
}

/// The inputs whose shapes the file leaves open.
#[pyfunction]
pub fn open_inputs(py: Python<'_>, path: PathBuf) -> Outcome<Vec<String>> {
    if FileKind::of(&path)? != FileKind::Onnx {
        return Ok(Vec::new());
    }
    let is_fixed = |shape: &Vec<Dimension>| shape.iter().all(|length| matches!(length, Dimension::Fixed(_)));
    let inputs = py.detach(|| hcq_model::inspect(path))?.inputs.into_iter();
    Ok(inputs.filter(|input| !input.shape.as_ref().is_some_and(is_fixed)).map(|input| input.name).collect())
}

#[pyclass]
pub struct Model(Closing<hcq_model::Model>);

fn describe(ports: &[Port]) -> Vec<Described> {
    ports.iter().map(|Port { name, ty }| (name.clone(), ty.dtype.to_string(), ty.shape.clone())).collect()
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, device: &str, options: &Options) -> Outcome<Self> {
        Ok(Self(py.detach(|| hcq_model::Model::load(&Device::open(device)?, path, &options.0))?.into()))
    }

    fn ports(&self) -> [Vec<Described>; 3] {
        [self.0.inputs(), self.0.outputs(), self.0.states()].map(describe)
    }

    fn slices(&self) -> Outcome<BTreeMap<&str, (usize, usize)>> {
        Ok(self.0.slices()?.iter().map(|(name, range)| (name.as_str(), (range.start, range.end))).collect())
    }

    /// Checks every input before it sets any.
    fn submit(&mut self, py: Python<'_>, inputs: Vec<(String, Given<'_>)>) -> Outcome {
        let model = &mut *self.0;
        let arrays: Vec<_> = inputs.iter().map(|(_, given)| given.array()).collect::<Outcome<_>>()?;
        let mut fitted = Vec::with_capacity(inputs.len());
        for ((name, _), array) in inputs.iter().zip(&arrays) {
            fitted.push((
                name,
                array.fit("input", find_port("input", model.inputs().iter().chain(model.states()), name)?)?,
            ));
        }
        Ok(py.detach(|| {
            fitted
                .iter()
                .try_for_each(|(name, bytes)| model.set_bytes(name, bytes))
                .and_then(|()| model.submit())
        })?)
    }

    fn outputs<'py>(&mut self, py: Python<'py>) -> Outcome<Vec<Bound<'py, PyArray1<u8>>>> {
        let replay = self.0.replay();
        let read = || {
            replay
                .wait()
                .and_then(|()| replay.outputs().iter().map(|port| replay.output(&port.name)).collect())
        };
        let outputs: Vec<_> = py.detach(read)?;
        Ok(outputs.into_iter().map(|bytes| PyArray1::from_vec(py, bytes)).collect())
    }

    fn state<'py>(&mut self, py: Python<'py>, name: &str) -> Outcome<Bound<'py, PyArray1<u8>>> {
        let model = &*self.0;
        Ok(PyArray1::from_vec(py, py.detach(|| model.array(&format!("{NEXT}{name}")))?.bytes))
    }

    fn reset_states(&mut self, py: Python<'_>) -> Outcome {
        let model = &mut *self.0;
        Ok(py.detach(|| model.reset_states())?)
    }
}
