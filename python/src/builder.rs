//! Writes a recording, for the capture from tinygrad.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hcq::{Binding, Code, Kernel, RecordingBuilder, Sample, Target, TensorType};
use pyo3::prelude::*;

use crate::errors::{Outcome, invalid};
use crate::model::dtype;

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Copy)]
pub struct Span(hcq::Span);

#[pymethods]
impl Span {
    fn view(&self, offset: u64, size: u64) -> Self {
        Self(self.0.view(offset, size))
    }
}

#[derive(FromPyObject)]
enum Argument {
    Span(Span),
    Scalar(u32),
}

type Arrays = BTreeMap<String, Vec<u8>>;

#[pyclass]
pub struct Builder {
    builder: RecordingBuilder,
    target: Target,
}

#[pymethods]
impl Builder {
    #[new]
    fn new(target: &str) -> Outcome<Self> {
        let target = target.parse()?;
        Ok(Self { builder: RecordingBuilder::new(target), target })
    }

    fn input(&mut self, name: String, ty: &str, shape: Vec<usize>) -> Outcome<Span> {
        Ok(Span(self.builder.input(name, TensorType::new(dtype(ty)?, shape))))
    }

    fn output(&mut self, name: String, ty: &str, shape: Vec<usize>) -> Outcome<Span> {
        Ok(Span(self.builder.output(name, TensorType::new(dtype(ty)?, shape))))
    }

    fn state(&mut self, name: String, ty: &str, shape: Vec<usize>, initial: Option<&[u8]>) -> Outcome<Span> {
        let ty = TensorType::new(dtype(ty)?, shape);
        Ok(Span(match initial {
            Some(bytes) => self.builder.state_with(name, ty, bytes.into()),
            None => self.builder.state(name, ty),
        }))
    }

    fn constant(&mut self, bytes: &[u8]) -> Span {
        Span(self.builder.constant(bytes.to_vec()))
    }

    fn kept(&mut self, bytes: &[u8]) -> Span {
        Span(self.builder.kept(bytes.len() as u64, Some(bytes.into())))
    }

    fn scratch(&mut self, size: u64) -> Span {
        Span(self.builder.scratch(size))
    }

    fn copy(&mut self, target: Span, source: Span) {
        self.builder.copy(target.0, source.0);
    }

    /// `params` is JSON, as in a file's header.
    fn launch(
        &mut self,
        entry: String,
        code: &[u8],
        params: &str,
        sizes: [[u32; 3]; 2],
        arguments: Vec<Argument>,
    ) -> Outcome {
        let (params, [groups, workgroup]) = (serde_json::from_str(params).map_err(invalid)?, sizes);
        let arguments = arguments.into_iter().map(|argument| match argument {
            Argument::Span(span) => Binding::Span(span.0),
            Argument::Scalar(bits) => Binding::Scalar(bits),
        });
        self.builder.exec(
            entry.clone(),
            &Kernel { code: Code::new(self.target, code), entry, workgroup, params },
            groups,
            arguments,
        );
        Ok(())
    }

    fn save(
        &mut self,
        py: Python<'_>,
        path: PathBuf,
        metadata: BTreeMap<String, String>,
        sample: Option<[Arrays; 2]>,
    ) -> Outcome {
        let mut recording =
            std::mem::replace(&mut self.builder, RecordingBuilder::new(self.target)).finish()?;
        recording.metadata = metadata;
        if let Some(sample) = sample {
            let [inputs, outputs] =
                sample.map(|arrays| arrays.into_iter().map(|(name, bytes)| (name, bytes.into())).collect());
            recording.set_sample(Sample { inputs, outputs })?;
        }
        Ok(py.detach(|| recording.save(path))?)
    }
}

/// Our container for an Adreno kernel, from the JSON of its `Shader`.
#[pyfunction]
pub fn pack_shader(shader: &str) -> Outcome<Vec<u8>> {
    hcq::adreno::write(&[serde_json::from_str(shader).map_err(invalid)?]).map_err(invalid)
}
