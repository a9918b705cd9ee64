//! What an ONNX file holds, without compiling it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use hcq::DType;
use serde::Serialize;

use crate::onnx::{self, Onnx, proto};
use crate::{Result, lower};

/// The interface and the operators of an ONNX model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The program that wrote it.
    pub producer: String,
    /// The version of its standard operators.
    pub opset: i64,
    /// Its inputs, states included.
    pub inputs: Vec<Declared>,
    /// Its outputs.
    pub outputs: Vec<Declared>,
    /// The number of nodes of each operator.
    pub operators: BTreeMap<String, usize>,
    /// The operators that cannot be compiled, with their nodes.
    pub unsupported: BTreeMap<String, Vec<String>>,
    /// The elements of its initializers.
    pub weights: u64,
    /// Its metadata.
    pub metadata: BTreeMap<String, String>,
}

/// An input or an output, as the file declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Declared {
    /// Its name.
    pub name: String,
    /// Its type, if that is supported.
    pub dtype: Option<DType>,
    /// The name of its type, supported or not.
    pub type_name: &'static str,
    /// Its dimensions, unless even their number is open.
    pub shape: Option<Vec<Dimension>>,
}

/// The length of an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Dimension {
    /// The file gives it.
    Fixed(usize),
    /// The caller gives it. It has this name, which may be empty.
    Open(String),
}

impl Dimension {
    pub(crate) fn is_named(&self) -> bool {
        matches!(self, Self::Open(name) if !matches!(name.as_str(), "" | "?"))
    }
}

impl Declared {
    pub(crate) fn new(info: &proto::ValueInfo) -> Self {
        let ty = info.ty.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        let dimension = |dimension: &proto::Dimension| match dimension.dim_value.map(usize::try_from) {
            Some(Ok(length)) => Dimension::Fixed(length),
            _ => Dimension::Open(dimension.dim_param.clone()),
        };
        Self {
            name: info.name.clone(),
            dtype: ty.and_then(|ty| onnx::dtype(ty.elem_type.into()).ok()),
            type_name: ty.map_or("sequence, map or optional", |ty| onnx::type_name(ty.elem_type.into())),
            shape: ty.and_then(|ty| ty.shape.as_ref()).map(|shape| shape.dim.iter().map(dimension).collect()),
        }
    }
}

/// Reads an ONNX file and describes it.
pub fn inspect(path: impl AsRef<Path>) -> Result<Summary> {
    let onnx = Onnx::read(path.as_ref())?;
    let mut operators = BTreeMap::new();
    onnx::all_nodes(&onnx.graph)
        .into_iter()
        .for_each(|node| *operators.entry(node.operator()).or_default() += 1);
    let elements = |weight: &proto::Tensor| {
        onnx::shape(&weight.dims).map_or(0, |shape| crate::graph::count(&shape) as u64)
    };
    Ok(Summary {
        opset: onnx.opset,
        inputs: onnx.inputs().into_iter().map(Declared::new).collect(),
        outputs: onnx.graph.output.iter().map(Declared::new).collect(),
        operators,
        unsupported: lower::unsupported(&onnx)?,
        weights: onnx.graph.initializer.iter().map(elements).sum(),
        producer: onnx.producer,
        metadata: onnx.metadata,
    })
}

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |dimension: &Dimension| match dimension {
            Dimension::Fixed(length) => length.to_string(),
            Dimension::Open(name) if name.is_empty() => "?".into(),
            Dimension::Open(name) => name.escape_debug().to_string(),
        };
        let lengths =
            self.shape.as_ref().map_or(vec!["...".into()], |shape| shape.iter().map(length).collect());
        write!(f, "{:?} {}[{}]", self.name, self.type_name, lengths.join(", "))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes: usize = self.operators.values().sum();
        writeln!(
            f,
            "ONNX opset {} from {:?}: {nodes} nodes, {} weights",
            self.opset, self.producer, self.weights
        )?;
        self.inputs.iter().try_for_each(|input| writeln!(f, "input     {input}"))?;
        self.outputs.iter().try_for_each(|output| writeln!(f, "output    {output}"))?;
        for (operator, count) in &self.operators {
            let remark = if self.unsupported.contains_key(operator) { " (not supported)" } else { "" };
            writeln!(f, "operator  {} x {count}{remark}", operator.escape_debug())?;
        }
        self.metadata
            .iter()
            .try_for_each(|(key, value)| writeln!(f, "metadata  {key:?}, {} bytes", value.len()))
    }
}
