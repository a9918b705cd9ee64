//! Lowers an ONNX graph onto the tensor graph.

mod call;
mod convolution;
mod elementwise;
mod indexing;
mod inputs;
mod normalization;
mod pooling;
mod product;
mod recurrent;
mod reduction;
mod resize;
mod shape;
mod window;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use hcq::Port;

use call::{Call, Lower, Problem};
use convolution::Convolution;

use crate::graph::{Graph, Id, Node, Tensor};
use crate::onnx::{self, Onnx, proto};
use crate::{Array, Error, Options, Result};

const OPSETS: RangeInclusive<i64> = 7..=24;
/// Operators that mean the same in every opset.
const TIMELESS: [&str; 2] = ["Identity", "Not"];
/// The most nodes of the tensor graph, where a formula or an unrolled step is many.
const MAX_STEPS: usize = 4_000_000;
/// An input with more elements is data, and is never fixed to decide a shape.
const MAX_FIXED: usize = 64;
/// An output with this before the name of an input feeds that input in the next frame.
pub const NEXT: &str = "next_";

const TABLES: [&[(&str, Lower)]; 10] = [
    convolution::OPERATORS,
    elementwise::OPERATORS,
    indexing::OPERATORS,
    normalization::OPERATORS,
    pooling::OPERATORS,
    product::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    resize::OPERATORS,
    shape::OPERATORS,
];

/// The ONNX operators that can be compiled, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    let mut names: Vec<_> = TABLES.into_iter().flatten().map(|(name, _)| *name).chain(["If"]).collect();
    names.sort_unstable();
    names
}

/// Each operator that cannot be compiled, with the nodes that use it.
pub fn unsupported(onnx: &Onnx) -> Result<BTreeMap<String, Vec<String>>> {
    let supported = operators();
    let needed: HashSet<_> = onnx::order(&onnx.graph)?.into_iter().map(std::ptr::from_ref).collect();
    let unneeded = onnx.graph.node.iter().map(std::ptr::from_ref).filter(|node| !needed.contains(node));
    let unneeded: HashSet<_> = unneeded.collect();
    let mut unsupported = BTreeMap::<_, Vec<_>>::new();
    for node in onnx::all_nodes(&onnx.graph) {
        if supported.binary_search(&&*node.operator()).is_err()
            && !unneeded.contains(&std::ptr::from_ref(node))
        {
            unsupported.entry(node.operator()).or_default().push(node.label().to_owned());
        }
    }
    Ok(unsupported)
}

/// A model as a tensor graph.
pub struct Program<'m> {
    pub nodes: Vec<Node>,
    /// The ONNX nodes, as [`Node::origin`] counts them.
    pub origins: Vec<&'m proto::Node>,
    pub inputs: Vec<(Port, Id)>,
    /// The inputs that decide shapes, and so keep these values.
    pub fixed: BTreeMap<String, Array>,
    pub outputs: Vec<(Port, Id)>,
    pub states: Vec<State>,
}

impl Program<'_> {
    /// The nodes that outlive a frame.
    pub fn results(&self) -> impl Iterator<Item = Id> {
        let states = self.states.iter().flat_map(|state| [state.next, state.update]);
        self.outputs.iter().map(|output| output.1).chain(states)
    }
}

/// An input that takes the value of an output after each frame.
pub struct State {
    pub port: Port,
    pub input: Id,
    /// The new value, and the copy of it that comes after all that reads the old one.
    pub next: Id,
    pub update: Id,
}

pub fn lower<'m>(onnx: &'m Onnx, options: &Options) -> Result<Program<'m>> {
    let operators = unsupported(onnx)?;
    if !operators.is_empty() {
        return Err(Error::Unsupported(operators));
    }
    let timeless = onnx.graph.node.iter().all(|node| TIMELESS.contains(&node.op_type.as_str()));
    if !OPSETS.contains(&onnx.opset) && !timeless {
        let (opset, first, last) = (onnx.opset, OPSETS.start(), OPSETS.end());
        return Err(Error::Invalid(format!(
            "the model has opset {opset}, but only {first} to {last} are supported"
        )));
    }
    let ports = inputs::ports(onnx, options)?;
    let mut fixed = BTreeMap::new();
    loop {
        let graph = Graph::default();
        let mut importer = Importer::new(&graph, onnx, options.fp16);
        let inputs: Vec<_> = ports.iter().map(|port| (port.clone(), importer.input(port, &fixed))).collect();
        let (node, number, tensor) = match importer.graph(&onnx.graph) {
            Ok(outputs) => {
                let outputs = outputs.into_iter().map(|output| output.id).collect();
                let origins = importer.origins;
                return connect(graph, onnx, origins, inputs, fixed, outputs);
            }
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::NotConstant(node, number, tensor)) => (node, number, tensor),
        };
        let name = &node.input[number];
        let behind = graph.inputs_behind(tensor);
        if behind.is_empty() {
            return Err(
                node.error(format!("its input {name:?} decides a shape, but is too much work to compute"))
            );
        }
        for (port, _) in inputs.iter().filter(|(_, id)| behind.contains(id)) {
            let problem = format!("its input {name:?} decides a shape or an axis, but depends on");
            if port.ty.elements() > MAX_FIXED || inputs::is_state(onnx, &port.name) {
                return Err(node.error(format!("{problem} data computed from {:?}", port.name)));
            }
            let Some(example) = options.examples.get(&port.name) else {
                return Err(
                    node.error(format!("{problem} the input {:?}; give a value to fix it at", port.name))
                );
            };
            example.check("input", port)?;
            fixed.insert(port.name.clone(), example.clone());
        }
    }
}

/// Gives each output memory of its own, and feeds states back.
fn connect<'m>(
    graph: Graph,
    onnx: &Onnx,
    origins: Vec<&'m proto::Node>,
    mut inputs: Vec<(Port, Id)>,
    fixed: BTreeMap<String, Array>,
    results: Vec<Id>,
) -> Result<Program<'m>> {
    let (mut outputs, mut fed, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let places: HashMap<_, _> =
        inputs.iter().cloned().map(|(port, id)| (port.name.clone(), (port, id))).collect();
    for (info, result) in onnx.graph.output.iter().zip(results).filter(|(info, _)| seen.insert(&info.name)) {
        graph.set_origin(graph.origin_of(result));
        let copy = graph.tensor(result).copy();
        let port = Port { name: info.name.clone(), ty: hcq::TensorType::new(copy.dtype(), copy.shape()) };
        match info.name.strip_prefix(NEXT).and_then(|name| places.get(name)) {
            Some((input, id)) if input.ty == port.ty && !fixed.contains_key(&input.name) => {
                fed.push((input, *id, copy))
            }
            _ => outputs.push((port, copy.id)),
        }
    }
    graph.set_origin(None);
    let state = |(port, input, next): (&Port, Id, Tensor)| State {
        port: port.clone(),
        input,
        next: next.id,
        update: next.copy().id,
    };
    let states: Vec<_> = fed.into_iter().map(state).collect();
    let stateful: HashSet<_> = states.iter().map(|state| state.input).collect();
    inputs.retain(|(_, id)| !stateful.contains(id));
    Ok(Program { nodes: graph.into_nodes(), origins, inputs, fixed, outputs, states })
}

/// Why an import ended early.
enum Stop<'m> {
    Failed(Error),
    /// This node's input of this number must be constant, but is this tensor.
    NotConstant(&'m proto::Node, usize, Id),
}

impl From<Error> for Stop<'_> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Importer<'g, 'm> {
    graph: &'g Graph,
    onnx: &'m Onnx,
    fp16: bool,
    operators: HashMap<&'static str, Lower>,
    tensors: HashMap<String, Tensor<'g>>,
    /// Weights are read when a node first needs them.
    weights: HashMap<&'m str, &'m proto::Tensor>,
    readers: HashMap<&'m str, usize>,
    convolutions: HashMap<&'m str, Convolution<'g>>,
    origins: Vec<&'m proto::Node>,
}

impl<'g, 'm: 'g> Importer<'g, 'm> {
    fn new(graph: &'g Graph, onnx: &'m Onnx, fp16: bool) -> Self {
        let mut readers = HashMap::new();
        let read = onnx::all_nodes(&onnx.graph).into_iter().flat_map(|node| &node.input);
        for name in read.chain(onnx.graph.output.iter().map(|output| &output.name)) {
            *readers.entry(name.as_str()).or_default() += 1;
        }
        let operators = TABLES.into_iter().flatten().copied().collect();
        let (tensors, weights, convolutions, origins) = Default::default();
        Self { graph, onnx, fp16, operators, tensors, weights, readers, convolutions, origins }
    }

    fn input(&mut self, Port { name, ty }: &Port, fixed: &BTreeMap<String, Array>) -> Id {
        let input = self.graph.input(ty.dtype, &ty.shape);
        let data = fixed.get(name).map(Array::data);
        self.tensors
            .insert(name.clone(), data.map_or(input, |data| self.graph.constant(ty.dtype, &ty.shape, data)));
        input.id
    }

    fn tensor(&mut self, name: &str) -> Result<Tensor<'g>, String> {
        if let Some(weight) = self.weights.remove(name) {
            let (ty, data) = self.onnx.constant(weight)?;
            self.tensors.insert(name.into(), self.graph.constant(ty.dtype, &ty.shape, data));
        }
        self.tensors.get(name).copied().ok_or_else(|| format!("nothing makes the tensor {name:?}"))
    }

    fn graph(&mut self, graph: &'m proto::Graph) -> Result<Vec<Tensor<'g>>, Stop<'m>> {
        self.weights.extend(graph.initializer.iter().map(|weight| (weight.name.as_str(), weight)));
        for node in onnx::order(graph)? {
            self.node(node)?;
        }
        let outputs = graph.output.iter().map(|output| self.tensor(&output.name));
        Ok(outputs
            .collect::<Result<_, _>>()
            .map_err(|problem| Error::Invalid(format!("an output: {problem}")))?)
    }

    fn node(&mut self, node: &'m proto::Node) -> Result<(), Stop<'m>> {
        self.graph.set_origin(Some(self.origins.len()));
        self.origins.push(node);
        let inputs = node.input.iter().map(|name| (!name.is_empty()).then(|| self.tensor(name)).transpose());
        let inputs = inputs.collect::<Result<_, _>>().map_err(|problem| node.error(problem))?;
        let sole = node.input.first().filter(|name| self.readers.get(name.as_str()) == Some(&1));
        let after = sole.and_then(|name| self.convolutions.remove(name.as_str()));
        let (further, convolution) = Default::default();
        let call = Call { graph: self.graph, onnx: self.onnx, node, inputs, further, after, convolution };
        let stop = |problem| match (self.graph.take_problem(), problem) {
            (Some(problem), _) | (None, Problem::Invalid(problem)) => node.error(problem).into(),
            (None, Problem::NotConstant(number, tensor)) => Stop::NotConstant(node, number, tensor),
        };
        let outputs = match self.operators.get(node.operator().as_str()) {
            Some(lower) => [vec![lower(&call).map_err(stop)?], call.further.take()].concat(),
            None => {
                let taken = call.scalar(0).map_err(stop)?.is_some_and(|condition| condition.int() != 0);
                let branch = if taken { "then_branch" } else { "else_branch" };
                let branch = node.attribute.iter().find(|attribute| attribute.name == branch);
                self.graph(
                    branch
                        .and_then(|branch| branch.g.as_deref())
                        .ok_or_else(|| node.error("it lacks a branch"))?,
                )?
            }
        };
        if let Some(problem) = self.graph.take_problem() {
            return Err(node.error(problem).into());
        }
        if self.graph.len() > MAX_STEPS {
            return Err(node
                .error(format!("here the model passes the limit of {MAX_STEPS} basic steps"))
                .into());
        }
        for (number, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let output = outputs
                .get(number)
                .ok_or_else(|| node.error(format!("its output {number} is not supported")))?;
            onnx::shape(&output.shape()).map_err(|problem| node.error(problem))?;
            output.allow_half(self.fp16);
            self.weights.remove(name.as_str());
            self.tensors.insert(name.clone(), *output);
            self.convolutions.extend(call.convolution.take().map(|convolution| (name.as_str(), convolution)));
        }
        Ok(())
    }
}
