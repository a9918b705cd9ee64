//! One ONNX node, as the function that lowers it sees it.

use std::cell::RefCell;

use hcq::DType;

use super::convolution::Convolution;
use crate::graph::{Data, Graph, Id, MAX_ELEMENTS, Scalar, Tensor};
use crate::onnx::{self, Onnx, proto};

/// Why a node cannot be lowered.
pub enum Problem {
    Invalid(String),
    /// The node's input of this number decides a shape, but is only known when the model runs.
    NotConstant(usize, Id),
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

pub type Lowered<T> = Result<T, Problem>;

/// Gives a node's first output. It passes any others to [`Call::also`].
pub type Lower = for<'g> fn(&Call<'g>) -> Lowered<Tensor<'g>>;

/// Returns a [`Problem::Invalid`].
macro_rules! refuse {
    ($($message:tt)+) => { return Err(format!($($message)+).into()) };
}

/// Returns a [`Problem::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+).into());
        }
    };
}

pub(super) use {refuse, require};

pub struct Call<'g> {
    pub graph: &'g Graph,
    pub onnx: &'g Onnx,
    pub node: &'g proto::Node,
    pub inputs: Vec<Option<Tensor<'g>>>,
    /// The outputs after the first.
    pub further: RefCell<Vec<Tensor<'g>>>,
    /// The convolution that made the first input, if nothing else reads its result.
    pub after: Option<Convolution<'g>>,
    /// The convolution that this node is.
    pub convolution: RefCell<Option<Convolution<'g>>>,
}

impl<'g> Call<'g> {
    pub fn opset(&self) -> i64 {
        self.onnx.opset
    }

    pub fn optional(&self, number: usize) -> Option<Tensor<'g>> {
        self.inputs.get(number).copied().flatten()
    }

    pub fn input(&self, number: usize) -> Lowered<Tensor<'g>> {
        self.optional(number).ok_or_else(|| format!("its input {number} is missing").into())
    }

    pub fn x(&self) -> Lowered<Tensor<'g>> {
        self.input(0)
    }

    /// An input that must have at least this many axes.
    pub fn ranked(&self, number: usize, rank: usize) -> Lowered<Tensor<'g>> {
        let input = self.input(number)?;
        require!(input.rank() >= rank, "its input {number} is {input}, but needs at least {rank} axes");
        Ok(input)
    }

    /// The one or more inputs of a node that takes any number.
    pub fn all(&self) -> Lowered<Vec<Tensor<'g>>> {
        (0..self.inputs.len().max(1)).map(|number| self.input(number)).collect()
    }

    /// Gives the node's next output.
    pub fn also(&self, output: Tensor<'g>) {
        self.further.borrow_mut().push(output);
    }

    /// Whether the node has more outputs than the first.
    pub fn wants_more(&self) -> bool {
        self.node.output.iter().skip(1).any(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str) -> Option<&'g proto::Attribute> {
        self.node.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, |attribute| attribute.f)
    }

    pub fn text(&self, name: &str, default: &'g str) -> &'g str {
        self.attribute(name).map_or(default, |attribute| str::from_utf8(&attribute.s).unwrap_or("?"))
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    /// An attribute that counts something, and so is at least 1.
    pub fn positive(&self, name: &str, default: i64) -> Lowered<usize> {
        let value = self.int(name, default);
        require!((1..=MAX_ELEMENTS as i64).contains(&value), "its {name} is {value}");
        Ok(value as usize)
    }

    /// The type that an attribute names.
    pub fn dtype(&self, name: &str, default: DType) -> Lowered<DType> {
        Ok(self
            .attribute(name)
            .filter(|a| a.i != 0)
            .map_or(Ok(default), |attribute| onnx::dtype(attribute.i))?)
    }

    pub fn constant(&self, tensor: &proto::Tensor) -> Lowered<Tensor<'g>> {
        let (ty, data) = self.onnx.constant(tensor)?;
        Ok(self.graph.constant(ty.dtype, &ty.shape, data))
    }

    /// The value of an optional input that must be known at compile time.
    pub fn known(&self, number: usize) -> Lowered<Option<Data>> {
        self.optional(number)
            .map(|input| input.data().ok_or(Problem::NotConstant(number, input.id)))
            .transpose()
    }

    /// A list that was an attribute in early versions of an operator, and is an input in later ones.
    pub fn list(&self, name: &str, number: usize) -> Lowered<Option<Vec<i64>>> {
        Ok(self.known(number)?.map(|data| data.iter().map(Scalar::int).collect()).or_else(|| self.ints(name)))
    }

    pub fn required_list(&self, name: &str, number: usize) -> Lowered<Vec<i64>> {
        self.list(name, number)?.ok_or_else(|| format!("it has no {name}").into())
    }

    /// The one element of an optional input that must be known at compile time.
    pub fn scalar(&self, number: usize) -> Lowered<Option<Scalar>> {
        let Some(data) = self.known(number)? else { return Ok(None) };
        require!(data.len() == 1, "its input {number} has {} elements, not one", data.len());
        Ok(Some(data.get(0)))
    }

    /// The axis of the first input that the attribute `axis` names.
    pub fn axis(&self, default: i64) -> Lowered<usize> {
        axis(self.int("axis", default), self.x()?.rank())
    }
}

/// An axis that may be counted from the end.
pub fn axis(axis: i64, rank: usize) -> Lowered<usize> {
    require!((-(rank as i64)..rank as i64).contains(&axis), "there is no axis {axis} among {rank}");
    Ok(axis.rem_euclid(rank as i64) as usize)
}

/// Distinct axes, by default all of them.
pub fn axes(given: Option<Vec<i64>>, rank: usize) -> Lowered<Vec<usize>> {
    let Some(given) = given else { return Ok((0..rank).collect()) };
    let mut axes = Vec::new();
    for &number in &given {
        let axis = axis(number, rank)?;
        require!(!axes.contains(&axis), "it names axis {axis} twice");
        axes.push(axis);
    }
    Ok(axes)
}
