//! Settles the types of a model's inputs, open dimensions included.

use std::collections::{HashMap, HashSet};

use hcq::{Port, TensorType};

use super::NEXT;
use crate::onnx::{self, Onnx};
use crate::summary::{Declared, Dimension};
use crate::{Error, Options, Result};

pub fn is_state(onnx: &Onnx, name: &str) -> bool {
    onnx.graph.output.iter().any(|output| output.name.strip_prefix(NEXT) == Some(name))
}

pub fn ports(onnx: &Onnx, options: &Options) -> Result<Vec<Port>> {
    let inputs: Vec<_> = onnx.inputs().into_iter().map(Declared::new).collect();
    let names: HashSet<_> = inputs.iter().map(|input| &input.name).collect();
    if names.len() < inputs.len() {
        return Err(Error::Invalid("two inputs of the model have the same name".into()));
    }
    if let Some(name) = options.shapes.keys().find(|name| !names.contains(name)) {
        return Err(hcq::Error::unknown("input", name, inputs.iter().map(|input| &input.name)).into());
    }
    let given = |name| options.shapes.get(name).or(options.examples.get(name).map(|array| &array.ty.shape));

    // A named dimension that one input settles is settled for the inputs that are given no shape.
    let mut named = HashMap::new();
    for input in &inputs {
        let (Some(declared), Some(given)) = (&input.shape, given(&input.name)) else { continue };
        let fits = |(dimension, length): (&Dimension, &usize)| !matches!(dimension, Dimension::Fixed(own) if own != length);
        if declared.len() != given.len() || !declared.iter().zip(given).all(fits) {
            return Err(Error::Invalid(format!("input {input} cannot have the shape {given:?}")));
        }
        named.extend(declared.iter().zip(given).filter(|(dimension, _)| dimension.is_named()));
    }
    let length = |dimension: &Dimension| match dimension {
        Dimension::Fixed(length) => Some(*length),
        open => named.get(open).map(|&&length| length),
    };

    let (mut ports, mut open) = (Vec::new(), Vec::new());
    for input in &inputs {
        let invalid = |problem| Error::Invalid(format!("input {:?}: {problem}", input.name));
        let dtype =
            input.dtype.ok_or_else(|| invalid(format!("the type {} is not supported", input.type_name)))?;
        match given(&input.name).cloned().or_else(|| input.shape.as_ref()?.iter().map(length).collect()) {
            Some(shape) => {
                let ty = TensorType::new(dtype, onnx::shape(&shape).map_err(invalid)?);
                ports.push(Port { name: input.name.clone(), ty });
            }
            None => open.push(input.to_string()),
        }
    }
    if !open.is_empty() {
        let open = open.join(", ");
        return Err(Error::Invalid(format!(
            "give shapes (`--shape NAME=1x3x224x224`) for the open inputs {open}"
        )));
    }
    Ok(ports)
}
