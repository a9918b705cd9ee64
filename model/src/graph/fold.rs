//! Constant folding: each form, evaluated on the host.

use std::cell::Cell;
use std::iter;

use super::{Data, Form, Id, Node, Op, Scalar, View, count, strides};

/// A result this small is always worth folding. A larger one is, if no larger than the data it came from.
const SMALL: usize = 1 << 16;
/// Views of constants stay unevaluated up to this depth, so that weights are copied once, in their final order.
const MAX_DEPTH: usize = 16;
/// Shape arithmetic is folded even when the budget is spent.
const FREE: usize = 256;

/// How much it takes to evaluate a constant, or views of one.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    depth: usize,
    stored: usize,
    largest: usize,
}

impl Known {
    pub fn is_affordable(self) -> bool {
        self.largest <= self.stored.max(SMALL)
    }
}

/// Bounds the elements that folding makes by a multiple of those that the model brought.
#[derive(Default)]
pub struct Budget {
    brought: Cell<usize>,
    made: Cell<usize>,
}

impl Budget {
    fn spend(&self, elements: usize) -> bool {
        let made = self.made.get() + elements;
        // The results come back as constants, so they are in `brought` too.
        let granted = made <= (1 << 25) + 8 * self.brought.get().saturating_sub(self.made.get());
        if granted {
            self.made.set(made);
        }
        granted || elements <= FREE
    }
}

/// Evaluates a new node if its operands are constants and that pays. Otherwise notes what is known of it.
pub fn fold(nodes: &[Node], node: &mut Node, budget: &Budget) -> Option<Data> {
    let elements = node.count();
    let mut known = Known { depth: 0, stored: 0, largest: elements };
    for &operand in &node.operands {
        let operand = nodes[operand].known?;
        known.depth = known.depth.max(operand.depth + 1);
        known.stored += operand.stored;
        known.largest = known.largest.max(operand.largest);
    }
    match &node.form {
        Form::Input => return None,
        Form::Splat(_) => {}
        Form::Data(_) => {
            known.stored = elements;
            budget.brought.set(budget.brought.get() + elements);
        }
        Form::View(_) if known.depth < MAX_DEPTH && elements > 1 => {}
        _ => return (known.is_affordable() && budget.spend(elements)).then(|| evaluate(nodes, node)),
    }
    node.known = Some(known);
    None
}

/// The elements of a node whose operands are known.
pub fn evaluate(nodes: &[Node], node: &Node) -> Data {
    let source = |number: usize| &nodes[node.operands[number]];
    let data = |&id: &Id| evaluate(nodes, &nodes[id]);
    let operands: Vec<Data> = node.operands.iter().map(data).collect();
    let (shape, elements) = (&node.shape, node.count());
    match &node.form {
        Form::Input => unreachable!("an input is not known"),
        Form::Splat(value) => Data::collect(node.dtype, iter::repeat_n(*value, elements)),
        Form::Data(data) => data.clone(),
        Form::View(View::Reshape) => operands[0].clone(),
        Form::View(View::Affine(view)) => operands[0].view(view, &source(0).shape, shape),
        Form::Map(op) => {
            let get =
                |number: usize, index| operands.get(number).map_or(Scalar::Int(0), |data| data.get(index));
            let apply = |index| op.apply(node.dtype, [get(0, index), get(1, index), get(2, index)]);
            let product = if *op == Op::Mul { operands[0].multiply(&operands[1]) } else { None };
            product.unwrap_or_else(|| Data::collect(node.dtype, (0..elements).map(apply)))
        }
        Form::Concat(axis) => {
            let run = |block: usize, number: usize| {
                let (length, data) = (count(&source(number).shape[*axis..]), &operands[number]);
                (block * length..(block + 1) * length).map(|index| data.get(index))
            };
            Data::collect(node.dtype, (0..count(&shape[..*axis])).flat_map(|at| run(at, 0).chain(run(at, 1))))
        }
        Form::Gather(axes) => {
            let (own_strides, lengths) = (strides(shape), &source(0).shape);
            let element = |index: usize| {
                let mut lookups = operands[1..].iter().map(|lookup| lookup.get(index).int().max(0) as usize);
                let offset = axes.iter().zip(lengths).fold(0, |offset, (axis, length)| {
                    let followed = axis.map(|axis| index / own_strides[axis] % shape[axis]);
                    offset * length + followed.or_else(|| lookups.next()).unwrap_or(0).min(length - 1)
                });
                operands[0].get(offset)
            };
            Data::collect(node.dtype, (0..elements).map(element))
        }
        Form::Reduce(reduction) => {
            let source_strides = strides(&source(0).shape);
            let mut totals = vec![reduction.op.identity(node.dtype); elements];
            for (index, value) in operands[0].iter().enumerate() {
                let axes = shape.iter().zip(&source_strides);
                let at = axes.fold(0, |at, (length, stride)| at * length + index / stride % length);
                totals[at] = reduction.op.apply(node.dtype, [totals[at], value, value]);
            }
            Data::collect(node.dtype, totals.into_iter())
        }
    }
}
