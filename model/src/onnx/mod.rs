//! Reads ONNX files.

mod order;
pub mod proto;
mod weights;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

pub use order::{all_nodes, order};
pub use weights::{dtype, shape, type_name};

use crate::{Error, Result};

/// Protocol buffers end here; larger models keep their weights in files of their own.
const MAX_FILE: u64 = 1 << 31;
const MAX_NODES: usize = 100_000;
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// A parsed model.
pub struct Onnx {
    pub graph: proto::Graph,
    pub producer: String,
    /// The version of the standard operators.
    pub opset: i64,
    pub metadata: BTreeMap<String, String>,
    /// Where files of weights may lie: the model's folder, and if it is a link, as in a model hub's cache, also
    /// the folder of the file that it leads to.
    folders: Vec<PathBuf>,
}

impl Onnx {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = hcq::ModelFile::open(path)?;
        if file.size() >= MAX_FILE {
            return Err(Error::NotOnnx(format!("{} is past the format's limit of 2 GiB", path.display())));
        }
        let mut bytes = Vec::with_capacity(file.size() as usize);
        file.read_to_end(&mut bytes).map_err(Error::file(path))?;
        let files = [std::path::absolute(path), path.canonicalize()].into_iter().flatten();
        let folders = files.filter_map(|file| file.parent()?.canonicalize().ok()).collect();
        Self::parse(bytes, folders).map_err(|error| match error {
            Error::NotOnnx(reason) => Error::NotOnnx(format!("{}: {reason}", path.display())),
            error => error,
        })
    }

    pub fn parse(bytes: Vec<u8>, folders: Vec<PathBuf>) -> Result<Self> {
        if bytes.starts_with(LFS_POINTER) {
            return Err(Error::NotOnnx("it is a Git LFS pointer; `git lfs pull` fetches the model".into()));
        }
        // openpilot puts a length before its pickle.
        if [0, 8]
            .iter()
            .any(|&at| matches!(bytes.get(at..at + 3), Some([0x80, 2 | 3, _] | [0x80, 4 | 5, 0x95])))
            && bytes[0] != 0x08
        {
            return Err(Error::NotOnnx(
                "it is a Python pickle, which hcq never loads; docs/tinygrad.md says how to convert one"
                    .into(),
            ));
        }
        let model = proto::Model::decode(Bytes::from(bytes)).map_err(|error| {
            let deep = error.to_string().contains("recursion limit");
            Error::NotOnnx(
                if deep { "it is nested too deeply" } else { "it is cut short, or of another format" }.into(),
            )
        })?;
        let graph = model.graph.ok_or_else(|| Error::NotOnnx("it holds no graph".into()))?;
        if model.opset_import.is_empty() {
            return Err(Error::NotOnnx("it names no operator set, so it may be cut short".into()));
        }
        let standard = model.opset_import.iter().find(|set| is_standard(&set.domain));
        let nodes = all_nodes(&graph).len();
        if nodes > MAX_NODES {
            return Err(Error::Invalid(format!(
                "the model has {nodes} nodes, past the limit of {MAX_NODES}"
            )));
        }
        Ok(Self {
            graph,
            producer: model.producer_name,
            opset: standard.map_or(0, |set| set.version),
            metadata: model.metadata_props.into_iter().map(|entry| (entry.key, entry.value)).collect(),
            folders,
        })
    }

    /// The inputs, but for weights that are listed among them.
    pub fn inputs(&self) -> Vec<&proto::ValueInfo> {
        let weights: HashSet<_> = self.graph.initializer.iter().map(|weight| &weight.name).collect();
        self.graph.input.iter().filter(|input| !weights.contains(&input.name)).collect()
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl proto::Node {
    /// The operator, behind its domain if that is not the standard one.
    pub fn operator(&self) -> String {
        match is_standard(&self.domain) {
            true => self.op_type.clone(),
            false => format!("{}.{}", self.domain, self.op_type),
        }
    }

    /// Its name, or else that of its first output.
    pub fn label(&self) -> &str {
        self.output.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Node { node: self.label().into(), operator: self.operator(), problem: problem.into() }
    }
}
