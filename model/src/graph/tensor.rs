//! The handle on a node, and the operations on its elements.

use std::{fmt, ops};

use hcq::DType;

use super::{Data, Form, Graph, Id, Op, Scalar, View, fold, is_float};

#[derive(Clone, Copy)]
pub struct Tensor<'g> {
    pub graph: &'g Graph,
    pub id: Id,
}

/// A tensor, or a number that takes the type of the tensor beside it.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g>;
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn beside(self, _: Tensor<'g>) -> Tensor<'g> {
        self
    }
}

impl<'g, T: Into<Scalar> + Copy> Operand<'g> for T {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g> {
        other.graph.splat(other.dtype(), &[], self)
    }
}

/// The shape that several broadcast to, if they do.
pub fn broadcast_shape(shapes: &[Vec<usize>]) -> Vec<usize> {
    let mut result = vec![1; shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in shapes {
        let pairs = result.iter_mut().rev().zip(shape.iter().rev());
        pairs.filter(|(common, _)| **common == 1).for_each(|(common, &length)| *common = length);
    }
    result
}

impl<'g> Tensor<'g> {
    pub fn dtype(self) -> DType {
        self.graph.node(self.id).dtype
    }

    pub fn is_float(self) -> bool {
        is_float(self.dtype())
    }

    pub fn shape(self) -> Vec<usize> {
        self.graph.node(self.id).shape.clone()
    }

    pub fn rank(self) -> usize {
        self.graph.node(self.id).shape.len()
    }

    pub fn count(self) -> usize {
        self.graph.node(self.id).count()
    }

    pub fn as_splat(self) -> Option<Scalar> {
        if let Form::Splat(value) = self.graph.node(self.id).form { Some(value) } else { None }
    }

    pub fn is_constant(self) -> bool {
        self.graph.node(self.id).known.is_some_and(fold::Known::is_affordable)
    }

    /// The elements, if they are known at compile time.
    pub fn data(self) -> Option<Data> {
        let nodes = self.graph.nodes.borrow();
        self.is_constant().then(|| fold::evaluate(&nodes, &nodes[self.id]))
    }

    /// The same value everywhere, in this type and shape.
    pub fn filled(self, value: impl Into<Scalar>) -> Self {
        self.graph.splat(self.dtype(), &self.shape(), value)
    }

    /// A new node with the same elements in row-major order, to be given memory of its own.
    pub fn copy(self) -> Self {
        let mut node = self.graph.describe(Form::View(View::Reshape), &[self], self.dtype(), &self.shape());
        node.inner = None;
        self.graph.push(node)
    }

    /// Lets the result of an ONNX node be stored in half precision, if it is of that type or `lowered`.
    pub fn allow_half(self, lowered: bool) {
        let mut nodes = self.graph.nodes.borrow_mut();
        let mut id = self.id;
        let origin = self.graph.origin.get();
        while nodes[id].origin == origin {
            let node = &mut nodes[id];
            node.half =
                node.dtype == DType::F16 || (node.dtype == DType::F32 && lowered && node.after_product);
            let Form::View(_) = node.form else { break };
            id = node.operands[0];
        }
    }

    /// Asks that a tensor which is computed element by element be contiguous along an axis.
    pub fn prefer_inner(self, axis: usize) {
        let node = &mut self.graph.nodes.borrow_mut()[self.id];
        if matches!(node.form, Form::Map(_) | Form::Concat(_)) && node.shape[axis].is_multiple_of(4) {
            node.inner.get_or_insert(axis);
        }
    }

    pub(super) fn refuse(self, shape: &[usize], problem: String) -> Self {
        self.graph.refuse(self.dtype(), shape, problem)
    }

    fn map(op: Op, dtype: DType, operands: &[Self]) -> Self {
        let graph = operands[0].graph;
        let shape = broadcast_shape(&Vec::from_iter(operands.iter().map(|operand| operand.shape())));
        let values = &operands[usize::from(op == Op::Select)..];
        let (first, last) = (values[0], values[values.len() - 1]);
        if first.dtype() != last.dtype() && !(first.is_float() && last.is_float()) {
            return graph.refuse(dtype, &shape, format!("the types of {first} and {last} differ"));
        }
        if !op.accepts(first.dtype()) || (op == Op::Select && operands[0].dtype() != DType::Bool) {
            return graph.refuse(dtype, &shape, format!("it does not take {}", operands[0]));
        }
        let operands: Vec<_> = operands.iter().map(|operand| operand.broadcast(&shape)).collect();
        match operands.iter().map(|operand| operand.as_splat()).collect::<Option<Vec<_>>>() {
            Some(all) => graph.splat(dtype, &shape, op.apply(dtype, [0, 1, 2].map(|at| all[at % all.len()]))),
            None => graph.add(Form::Map(op), &operands, dtype, &shape),
        }
    }

    pub fn unary(self, op: Op) -> Self {
        Self::map(op, self.dtype(), &[self])
    }

    pub fn binary(self, op: Op, other: impl Operand<'g>) -> Self {
        let dtype = if matches!(op, Op::Less | Op::Equal) { DType::Bool } else { self.dtype() };
        Self::map(op, dtype, &[self, other.beside(self)])
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { Self::map(Op::Cast, dtype, &[self]) }
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        Self::map(Op::Select, then.dtype(), &[self, then, otherwise.beside(then)])
    }

    /// This tensor, but `value` where `condition` is true.
    pub fn unless(self, condition: Self, value: impl Operand<'g>) -> Self {
        condition.select(value.beside(self), self)
    }

    pub fn is_nan(self) -> Self {
        Self::map(Op::IsNan, DType::Bool, &[self])
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.binary(Op::Less, other)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Self {
        other.beside(self).less(self)
    }

    pub fn equal(self, other: impl Operand<'g>) -> Self {
        self.binary(Op::Equal, other)
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.binary(Op::Min, other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.binary(Op::Max, other)
    }

    /// One over each float, within a unit or two in the last place. A division is slower, and rounds better.
    pub fn reciprocal(self) -> Self {
        self.unary(Op::Reciprocal)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'g, T: Operand<'g>> ops::$name<T> for Tensor<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Neg for Tensor<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.is_float() { self.unary(Op::Neg) } else { self.filled(0) - self }
    }
}

impl ops::Not for Tensor<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}

impl fmt::Display for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype(), self.shape())
    }
}
