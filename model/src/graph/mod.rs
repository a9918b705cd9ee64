//! The tensor graph: the few forms that every ONNX operator is lowered onto.
//!
//! Shapes are fixed. Work on constants is done as the graph is built. Nothing here says which tensors exist in
//! memory: a convolution is a sum over the product of two views, and neither views nor product ever do.

mod data;
mod fold;
mod math;
mod reduce;
mod scalar;
mod tensor;
mod view;

use std::cell::{Cell, Ref, RefCell};

use hcq::DType;

pub use data::Data;
pub use scalar::{Op, Scalar, is_float};
pub use tensor::{Tensor, broadcast_shape};
pub use view::{Affine, Coordinate, View};

/// The most elements of a tensor in memory, so that offsets fit in 32 bits.
pub const MAX_ELEMENTS: usize = 1 << 29;
/// The most elements of any tensor, such as all the terms of a product.
const MAX_UNSTORED: usize = 1 << 44;

/// A node's place in the graph. Its operands come before it.
pub type Id = usize;

#[derive(Clone, Debug)]
pub enum Form {
    Input,
    /// One value everywhere.
    Splat(Scalar),
    Data(Data),
    /// An operation on each element of operands that have this shape.
    Map(Op),
    View(View),
    /// Two operands joined along an axis.
    Concat(usize),
    /// Elements of the first operand. Each of its axes follows an axis of the result, or else takes its
    /// coordinate from the next operand, clamped.
    Gather(Vec<Option<usize>>),
    Reduce(Reduction),
}

/// Combines elements along `axes`, which are left with length 1.
#[derive(Clone, Debug)]
pub struct Reduction {
    pub op: Op,
    pub axes: Vec<usize>,
    pub tiling: Option<Tiling>,
}

/// The axes of a product along which one factor or the other repeats, so that a tile of results shares loads.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub rows: Option<usize>,
    pub columns: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub operands: Vec<Id>,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The axis that is best kept contiguous, if a product or a convolution cares.
    pub inner: Option<usize>,
    /// Whether a product lies upstream.
    pub after_product: bool,
    /// Whether it may be stored in half precision. The steps inside an operator may not.
    pub half: bool,
    /// The number of the ONNX node that it came from.
    pub origin: Option<usize>,
    known: Option<fold::Known>,
}

impl Node {
    /// Whether it is a constant, or a few views of one.
    pub fn is_known(&self) -> bool {
        self.known.is_some()
    }

    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    /// The axis that is contiguous in memory, unless there is only one element.
    pub fn contiguous_axis(&self) -> Option<usize> {
        self.inner.or_else(|| last_long_axis(&self.shape))
    }
}

/// A graph being built. A misuse, such as shapes that do not fit, gives a placeholder and is kept for
/// [`Graph::take_problem`], so that formulas can be written with plain operators.
#[derive(Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    problem: RefCell<Option<String>>,
    origin: Cell<Option<usize>>,
    budget: fold::Budget,
}

impl Graph {
    pub fn input(&self, dtype: DType, shape: &[usize]) -> Tensor<'_> {
        self.add(Form::Input, &[], dtype, shape)
    }

    pub fn splat(&self, dtype: DType, shape: &[usize], value: impl Into<Scalar>) -> Tensor<'_> {
        self.add(Form::Splat(value.into().convert(dtype)), &[], dtype, shape)
    }

    /// A constant. Floats may come in either precision.
    pub fn constant(&self, dtype: DType, shape: &[usize], data: Data) -> Tensor<'_> {
        match data.len() {
            1 => self.splat(dtype, shape, data.get(0)),
            _ => self.add(Form::Data(data), &[], dtype, shape),
        }
    }

    pub fn vector<T: Into<Scalar>>(&self, dtype: DType, values: impl IntoIterator<Item = T>) -> Tensor<'_> {
        let data = Data::collect(dtype, values.into_iter().map(Into::into));
        self.constant(dtype, &[data.len()], data)
    }

    /// The coordinate along `axis`, in a form that broadcasts to `shape`.
    pub fn coordinates(&self, shape: &[usize], axis: usize) -> Tensor<'_> {
        const BLOCK: usize = 1 << 12;
        let (length, count) = (shape[axis], |end: usize| self.vector(DType::I32, 0..end as i64));
        if length <= BLOCK {
            return count(length).along(axis, shape.len());
        }
        // A long axis is two short lists, which are added on the GPU.
        let blocks = (count(length.div_ceil(BLOCK)) * BLOCK as i64).along(0, 2) + count(BLOCK);
        blocks.along(0, 1).slice(0, 0, length).along(axis, shape.len())
    }

    pub fn tensor(&self, id: Id) -> Tensor<'_> {
        Tensor { graph: self, id }
    }

    pub fn len(&self) -> usize {
        self.nodes.borrow().len()
    }

    /// Names the ONNX node that the next tensors belong to.
    pub fn set_origin(&self, origin: Option<usize>) {
        self.origin.set(origin);
    }

    pub fn origin_of(&self, id: Id) -> Option<usize> {
        self.node(id).origin
    }

    pub fn take_problem(&self) -> Option<String> {
        self.problem.take()
    }

    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes.into_inner()
    }

    /// The inputs that a tensor is computed from.
    pub fn inputs_behind(&self, id: Id) -> Vec<Id> {
        let nodes = self.nodes.borrow();
        let mut reached = vec![false; id + 1];
        reached[id] = true;
        for id in (0..=id).rev() {
            if reached[id] {
                nodes[id].operands.iter().for_each(|&operand| reached[operand] = true);
            }
        }
        (0..=id).filter(|&id| reached[id] && matches!(nodes[id].form, Form::Input)).collect()
    }

    fn node(&self, id: Id) -> Ref<'_, Node> {
        Ref::map(self.nodes.borrow(), |nodes| &nodes[id])
    }

    fn refuse(&self, dtype: DType, shape: &[usize], problem: String) -> Tensor<'_> {
        self.problem.borrow_mut().get_or_insert(problem);
        self.splat(dtype, shape, 0)
    }

    /// Adds a node, or the constant that it comes to.
    fn add(&self, form: Form, operands: &[Tensor], dtype: DType, shape: &[usize]) -> Tensor<'_> {
        let mut node = self.describe(form, operands, dtype, shape);
        if node.count() == 0 && !matches!(node.form, Form::Splat(_)) {
            return self.splat(dtype, shape, 0);
        }
        if node.count() > MAX_UNSTORED && !matches!(node.form, Form::Splat(_)) {
            return self.refuse(dtype, shape, format!("its work, of the shape {shape:?}, is past the limit"));
        }
        let folded = fold::fold(&self.nodes.borrow(), &mut node, &self.budget);
        match folded {
            Some(data) => self.constant(dtype, shape, data),
            None => self.push(node),
        }
    }

    fn push(&self, node: Node) -> Tensor<'_> {
        self.nodes.borrow_mut().push(node);
        self.tensor(self.len() - 1)
    }

    fn describe(&self, form: Form, operands: &[Tensor], dtype: DType, shape: &[usize]) -> Node {
        let nodes = self.nodes.borrow();
        let sources = || operands.iter().map(|operand| &nodes[operand.id]);
        let first = sources().next();
        let inner = match &form {
            Form::Reduce(Reduction { tiling: Some(tiling), .. }) => Some(tiling.columns),
            Form::View(view) => first.and_then(|source| view.follow(source.inner?, &source.shape, shape)),
            Form::Gather(axes) => first.and_then(|source| axes[source.inner?]),
            _ => sources().find_map(|source| source.inner),
        };
        let is_product = matches!(form, Form::Reduce(Reduction { tiling: Some(_), .. }));
        Node {
            form,
            operands: operands.iter().map(|operand| operand.id).collect(),
            dtype,
            shape: shape.to_vec(),
            inner: inner.filter(|&axis| shape[axis] > 1),
            after_product: is_product || sources().any(|source| source.after_product),
            half: false,
            origin: self.origin.get(),
            known: None,
        }
    }
}

/// The number of elements of a shape, or `usize::MAX` if that overflows.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &length| product.saturating_mul(length))
}

pub fn last_long_axis(shape: &[usize]) -> Option<usize> {
    shape.iter().rposition(|&length| length > 1)
}

/// The strides of a row-major tensor.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| count(&shape[axis + 1..])).collect()
}
