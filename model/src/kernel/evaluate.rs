//! Computes one element of a node from the tensors in memory.

use std::collections::HashMap;

use hcq::DType;

use super::arithmetic::Number;
use super::builder::Builder;
use super::index::Index;
use super::ir::{Array, Binary, Buffer, Memory, Statement, Type, Value};
use super::layout::{Layout, Storage};
use crate::graph::{Form, Id, Node, View, count, strides};

/// The graph, and the type in memory of each node that is stored.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub nodes: &'a [Node],
    pub storage: &'a [Option<Storage>],
}

pub struct Evaluator<'a> {
    pub code: Builder,
    pub graph: Stored<'a>,
    /// The tensor behind each buffer. The first is the one that the kernel stores.
    pub arguments: Vec<(Id, Layout)>,
    /// The results of the kernel's reductions, for the element in hand.
    pub totals: HashMap<Id, Number>,
    /// The thread's place along the axis of its vectors. Constants are laid out to match.
    pub vector: Index,
    /// Whether loops are written out.
    pub is_flat: bool,
    /// Whether it may have reached for rows that another workgroup holds, which makes the kernel useless.
    pub strays: bool,
    /// The node that is being computed.
    root: Id,
    windows: HashMap<Id, Window>,
    known: HashMap<(Id, Vec<Index>), Number>,
}

/// The rows of a node that a workgroup keeps in its own memory.
struct Window {
    memory: Memory,
    /// Where they start along the outer axes.
    origin: Vec<Index>,
    shape: Vec<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(graph: Stored<'a>, root: Id) -> Self {
        let (code, totals, windows, known) = Default::default();
        let mut evaluator = Self {
            code,
            graph,
            arguments: Vec::new(),
            totals,
            vector: Index::default(),
            is_flat: false,
            strays: false,
            root,
            windows,
            known,
        };
        evaluator.bind(root, Layout::of(&graph.nodes[root]));
        evaluator
    }

    /// Turns to the computing of another node.
    pub fn begin(&mut self, root: Id) {
        self.root = root;
        self.totals.clear();
        self.known.clear();
    }

    /// Keeps a part of a node of floats in workgroup memory. It starts at `origin` along the first axes.
    pub fn keep_in_workgroup(&mut self, id: Id, origin: &[Index], shape: Vec<usize>) {
        let memory = self.code.workgroup_array(Storage(DType::F32).array(count(&shape)));
        self.windows.insert(id, Window { memory, origin: origin.to_vec(), shape });
    }

    fn storage(&self, id: Id) -> Storage {
        self.graph.storage[id].expect("the node is stored")
    }

    fn bind(&mut self, id: Id, layout: Layout) -> usize {
        self.bind_array(id, layout, self.storage(id).array(layout.count(&self.graph.nodes[id].shape)))
    }

    /// Adds a buffer. The first is the one that is written.
    pub fn bind_array(&mut self, id: Id, layout: Layout, array: Array) -> usize {
        let (written, constant) =
            (self.arguments.is_empty(), matches!(self.graph.nodes[id].form, Form::Data(_)));
        self.code.buffers.push(Buffer { array, written, constant });
        self.arguments.push((id, layout));
        self.arguments.len() - 1
    }

    /// The buffer that holds a node, and the index there of an element's first word.
    fn address(&mut self, id: Id, at: &[Index]) -> (Memory, Index) {
        if let Some(Window { memory, origin, shape }) = self.windows.get(&id) {
            let mut at = at.to_vec();
            for ((at, start), &length) in at.iter_mut().zip(origin).zip(shape) {
                *at = at.clone() + start.clone() * -1;
                self.strays |= !self.code.is_below(at, length);
            }
            return (*memory, Index::dot(&at, &strides(shape)));
        }
        let node = &self.graph.nodes[id];
        let buffer = self
            .arguments
            .iter()
            .position(|(own, layout)| *own == id && layout.packing.is_none())
            .unwrap_or_else(|| {
                let layout = match node.form {
                    Form::Data(_) => {
                        Layout::for_constant(node, at.iter().rposition(|at| at.overlaps(&self.vector)))
                    }
                    _ => Layout::of(node),
                };
                self.bind(id, layout)
            });
        let index = Index::dot(at, &self.arguments[buffer].1.strides(&node.shape));
        (Memory::Buffer(buffer), index * self.storage(id).words() as i64)
    }

    /// Loads the words of a number.
    pub fn load(&mut self, memory: Memory, index: Index, storage: Storage) -> Number {
        let low = self.code.load(memory, &index);
        let number =
            Number { low, high: (storage.words() == 2).then(|| self.code.load(memory, &(index + 1))) };
        if storage.0 == DType::Bool { self.code.cast(number, DType::U8, DType::Bool) } else { number }
    }

    /// Stores numbers, each at its first word's index and under its condition.
    pub fn store(&mut self, memory: Memory, numbers: Vec<(Index, Option<Value>, Number)>) {
        let mut words = Vec::new();
        for (index, condition, mut number) in numbers {
            if self.code.type_of(number.low) == Type::Bool {
                number = self.code.cast(number, DType::Bool, DType::U8);
            }
            words.extend((0..).zip(number.words()).map(|(at, word)| (index.clone() + at, condition, word)));
        }
        self.code.store(memory, &words);
    }

    /// Gives a reduction its result for the next element, and forgets what followed from the last one.
    pub fn set_total(&mut self, total: Option<(Id, Number)>) {
        self.totals.extend(total);
        self.known.clear();
    }

    /// The kernel's result at some coordinates, and where it goes.
    pub fn result(&mut self, at: &[Index]) -> (Index, Number) {
        (self.address(self.root, at).1, self.element(self.root, at))
    }

    /// The memory that takes the results.
    pub fn destination(&self) -> Memory {
        self.windows.get(&self.root).map_or(Memory::Buffer(0), |window| window.memory)
    }

    /// An element of a node. Coordinates out of range give some value, and touch no memory out of range.
    pub fn element(&mut self, id: Id, at: &[Index]) -> Number {
        if let Some(&total) = self.totals.get(&id) {
            return total;
        }
        let key = (id, at.to_vec());
        if let Some(&number) = self.known.get(&key) {
            return number;
        }
        let number = match self.graph.storage[id] {
            Some(storage) if id != self.root => {
                let (memory, index) = self.address(id, at);
                self.load(memory, index, storage)
            }
            _ => self.compute(&self.graph.nodes[id], at),
        };
        self.known.insert(key, number);
        number
    }

    fn compute(&mut self, node: &Node, at: &[Index]) -> Number {
        let nodes = self.graph.nodes;
        let source = || &nodes[node.operands[0]];
        match &node.form {
            Form::Splat(value) => self.code.number(node.dtype, *value),
            Form::Map(op) => {
                let operands: Vec<_> =
                    node.operands.iter().map(|&operand| self.element(operand, at)).collect();
                self.code.apply(*op, source().dtype, node.dtype, &operands)
            }
            Form::View(view) => {
                let at = self.through(view, at, &node.shape, &source().shape);
                let element = self.element(node.operands[0], &at);
                let View::Affine(crate::graph::Affine { fill: Some(fill), .. }) = view else {
                    return element;
                };
                let (inside, fill) = (self.inside(&at, &source().shape), self.code.number(node.dtype, *fill));
                inside.map_or(element, |inside| self.code.choose(inside, element, fill))
            }
            Form::Concat(axis) => {
                let (length, mut shifted) = (source().shape[*axis], at.to_vec());
                shifted[*axis] = at[*axis].clone() + -(length as i64);
                if self.code.is_outside(&at[*axis], length) {
                    return self.element(node.operands[1], &shifted);
                }
                let front = self.element(node.operands[0], at);
                let Some(in_front) = self.code.check(&at[*axis], length) else { return front };
                let back = self.element(node.operands[1], &shifted);
                self.code.choose(in_front, front, back)
            }
            Form::Gather(axes) => {
                let mut lookups = node.operands[1..].iter();
                let coordinate = |(axis, &length): (&Option<usize>, &usize)| match axis {
                    Some(axis) => at[*axis].clone(),
                    None => {
                        let lookup = self.element(*lookups.next().expect("a lookup for each open axis"), at);
                        let lookup = self.code.with(Binary::Max, lookup.low, 0);
                        let lookup = self.code.with(Binary::Min, lookup, length as i64 - 1);
                        self.code.bounded(lookup, length)
                    }
                };
                let at: Vec<_> = axes.iter().zip(&source().shape).map(coordinate).collect();
                self.element(node.operands[0], &at)
            }
            Form::Input | Form::Data(_) | Form::Reduce(_) => unreachable!("stored, or among the totals"),
        }
    }

    /// The condition that coordinates lie in a shape, unless they always do.
    pub fn inside(&mut self, at: &[Index], shape: &[usize]) -> Option<Value> {
        at.iter().zip(shape).fold(None, |inside, (at, &length)| {
            let check = self.code.check(at, length);
            self.code.both(inside, check)
        })
    }

    /// The coordinates in the source of a view.
    pub fn through(&mut self, view: &View, at: &[Index], shape: &[usize], source: &[usize]) -> Vec<Index> {
        if let View::Affine(view) = view {
            let term = |sum, &(axis, step): &(usize, i64)| sum + at[axis].clone() * step;
            return view
                .axes
                .iter()
                .map(|axis| axis.terms.iter().fold(Index::default() + axis.offset, term))
                .collect();
        }
        // A reshape works on the smallest groups of axes that have the same number of elements.
        let mut result = vec![Index::default(); source.len()];
        let (mut own, mut theirs) = (0..0, 0..0);
        while own.end < shape.len() || theirs.end < source.len() {
            let (elements, their_elements) = (count(&shape[own.clone()]), count(&source[theirs.clone()]));
            if theirs.end == source.len() || (elements <= their_elements && own.end < shape.len()) {
                own.end += 1;
            } else {
                theirs.end += 1;
            }
            let (lengths, their_lengths) = (&shape[own.clone()], &source[theirs.clone()]);
            if count(lengths) == count(their_lengths) {
                if count(lengths) > 1 {
                    let index = Index::dot(&at[own.clone()], &strides(lengths));
                    result.splice(theirs.clone(), self.code.unravel(index, their_lengths));
                }
                (own.start, theirs.start) = (own.end, theirs.end);
            }
        }
        result
    }

    /// Runs `body` for each count below `count`.
    pub fn repeat(&mut self, count: usize, mut body: impl FnMut(&mut Self, Index)) {
        if count <= 1 || self.is_flat {
            return (0..count).for_each(|turn| body(self, turn.into()));
        }
        let counter = self.code.fresh(Type::I32);
        let index = self.code.bounded(counter, count);
        let body = self.block(|this| body(this, index));
        self.code.push(Statement::Loop { counter, count: count as u32, body });
    }

    /// Runs `body` for each of `count` items, of which this thread takes every `step`th from `first` on.
    pub fn share(
        &mut self,
        count: usize,
        first: &Index,
        step: usize,
        mut body: impl FnMut(&mut Self, Index),
    ) {
        self.repeat(count.div_ceil(step), |this, round| {
            let item = round * step as i64 + first.clone();
            let Some(condition) = this.code.check(&item, count) else { return body(this, item) };
            let item = this.code.confine(&item, count);
            let body = this.block(|this| body(this, item));
            this.code.push(Statement::If { condition, body });
        });
    }

    fn block(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        self.code.open();
        body(self);
        self.known.clear();
        self.code.close()
    }
}
