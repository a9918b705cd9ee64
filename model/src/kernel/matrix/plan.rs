//! Which products suit a matrix unit, and how their work is divided among subgroups.

use std::fmt;

use hcq::DType;

use crate::graph::{Form, Id, Node, Op, View, count, is_float, strides};
use crate::kernel::evaluate::Stored;
use crate::kernel::ir::MAX_LANES;
use crate::kernel::machine::{Machine, MatrixUnit};

/// The halves of one load.
pub const VECTOR: usize = 8;
const MAX_SUBGROUPS: usize = 16;
/// The registers that hold factors on their way from memory.
const FACTOR_WORDS: usize = 96;

/// A sum of products of activations and constant weights, as one of two matrices.
pub struct Product<'a> {
    pub reduction: Id,
    pub activations: Id,
    pub weights: Weights,
    /// The shape of the terms.
    pub shape: &'a [usize],
    pub column_axis: usize,
    pub row_axes: Vec<usize>,
    pub depth_axes: &'a [usize],
}

/// Where a weight is in its constant.
pub struct Weights {
    pub data: Id,
    pub offset: i64,
    /// For each axis of the terms.
    pub steps: Vec<i64>,
}

impl<'a> Product<'a> {
    /// `lowered` says that the model was asked to run in half precision.
    pub fn of(graph: Stored<'a>, reduction: Id, lowered: bool) -> Option<Self> {
        let (nodes, node) = (graph.nodes, &graph.nodes[reduction]);
        let (Form::Reduce(sum), terms) = (&node.form, &nodes[node.operands[0]]) else { return None };
        let (column_axis, shape) = (sum.tiling?.columns, &terms.shape[..]);
        let is_product =
            matches!(terms.form, Form::Map(Op::Mul)) && graph.storage[node.operands[0]].is_none();
        let &[activations, weights] =
            terms.operands.first_chunk().filter(|_| is_product && is_float(node.dtype))?;
        let (weights, factor) = (Weights::of(nodes, weights)?, &nodes[activations]);
        let row_axes =
            Vec::from_iter((0..shape.len()).filter(|axis| *axis != column_axis && !sum.axes.contains(axis)));
        let fits = (factor.dtype == DType::F16 || (lowered && factor.after_product))
            && shape[column_axis] >= VECTOR
            && shape[*sum.axes.last()?].is_multiple_of(VECTOR)
            && !row_axes.is_empty()
            && row_axes.iter().all(|&axis| shape[axis] == 1 || weights.steps[axis] == 0)
            && !varies(nodes, activations, column_axis);
        fits.then_some(Self {
            reduction,
            activations,
            weights,
            shape,
            column_axis,
            row_axes,
            depth_axes: &sum.axes,
        })
    }

    pub fn lengths(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().map(|&axis| self.shape[axis]).collect()
    }

    /// Its rows, its columns and the length of its sum.
    pub fn sizes(&self) -> [usize; 3] {
        [
            count(&self.lengths(&self.row_axes)),
            self.shape[self.column_axis],
            count(&self.lengths(self.depth_axes)),
        ]
    }
}

impl Weights {
    fn of(nodes: &[Node], id: Id) -> Option<Self> {
        let node = &nodes[id];
        let whole = |data: Id| {
            let steps = strides(&node.shape).into_iter().map(|stride| stride as i64).collect();
            matches!(&nodes[data].form, Form::Data(data) if data.dtype == DType::F16).then_some(Self {
                data,
                offset: 0,
                steps,
            })
        };
        match &node.form {
            Form::View(View::Affine(view)) if view.fill.is_none() && node.is_known() => {
                let Self { data, offset, steps } = Self::of(nodes, node.operands[0])?;
                let pairs = || view.axes.iter().zip(&steps);
                let step = |axis| pairs().map(|(coordinate, step)| coordinate.step(axis) * step).sum();
                let offset =
                    pairs().fold(offset, |offset, (coordinate, step)| offset + coordinate.offset * step);
                Some(Self { data, offset, steps: (0..node.shape.len()).map(step).collect() })
            }
            Form::View(View::Reshape) => whole(node.operands[0]),
            _ => whole(id),
        }
    }
}

/// Whether a node may differ along an axis.
fn varies(nodes: &[Node], id: Id, axis: usize) -> bool {
    let node = &nodes[id];
    match &node.form {
        Form::View(View::Affine(view)) => view.axes.iter().any(|coordinate| coordinate.step(axis) != 0),
        Form::View(view) => {
            let source = &nodes[node.operands[0]].shape;
            let same = view.follow(axis, &node.shape, source).filter(|&own| source[own] == node.shape[axis]);
            same.is_none_or(|own| varies(nodes, node.operands[0], own))
        }
        _ => true,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub unit: MatrixUnit,
    /// The rows and the columns that a thread gives.
    pub rows: usize,
    pub columns: usize,
    /// The subgroups of a workgroup: along the rows, along the columns, and sharing one sum.
    pub down: usize,
    pub across: usize,
    pub split: usize,
    /// A subgroup's steps along the sum: the turns of its loop, and the steps in each.
    pub turns: usize,
    pub unrolled: usize,
}

impl Plan {
    /// The plans that fit, best first.
    pub fn all(sizes: [usize; 3], machine: &Machine, unit: MatrixUnit) -> Vec<Self> {
        let mut plans = Vec::new();
        for rows in [1, 2, 4].map(|rows| rows * unit.rows) {
            let suits = |results: usize| {
                rows * results <= 64 && (results < MAX_LANES || results.is_multiple_of(MAX_LANES))
            };
            for columns in [1, 2, 3, 4, 6, 8].into_iter().filter(|columns| suits(columns * unit.results())) {
                for (down, across) in [(1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4)] {
                    let plan =
                        |split| Self { unit, rows, columns, down, across, split, turns: 1, unrolled: 1 };
                    plans.extend(
                        [1, 2, 3, 4, 6, 8, 12, 16]
                            .into_iter()
                            .filter_map(|split| plan(split).fitted(sizes, machine)),
                    );
                }
            }
        }
        plans.sort_by_key(|plan| plan.cost(sizes));
        plans
    }

    /// With a loop that covers the sum, if it then fits the machine and leaves no subgroup idle.
    fn fitted(self, sizes: [usize; 3], machine: &Machine) -> Option<Self> {
        let (unit, loads) = (self.unit, self.rows + self.columns);
        let joining = if self.is_joined() { self.threads() * self.totals() } else { 0 };
        let room = machine.shared_words.checked_sub(joining)?;
        let stageable = if unit.is_opaque { room * 2 / self.staged_halves() } else { usize::MAX };
        let at_once = (FACTOR_WORDS * 2 / (loads * unit.depth)).max(1).min(stageable);
        let steps = sizes[2].div_ceil(unit.givers() * unit.depth);
        let own = steps.div_ceil(self.split);
        let turns = (at_once > 0).then(|| own.div_ceil(at_once))?;
        let plan = Self { turns, unrolled: own.div_ceil(turns), ..self };
        let has_idle = [plan.height(), plan.width()]
            .into_iter()
            .zip([unit.rows, 1])
            .zip(sizes)
            .any(|((tile, least), size)| tile > least * unit.lines && tile >= 2 * size);
        let fits = plan.threads() <= MAX_SUBGROUPS * unit.threads
            && !has_idle
            // The cost model holds for other widths only in a loop.
            && (plan.columns.is_power_of_two() || turns > 1)
            && (plan.split - 1) * plan.steps() < steps;
        fits.then_some(plan)
    }

    /// Whether its results pass through workgroup memory.
    pub fn is_joined(&self) -> bool {
        self.split > 1 || self.unit.is_opaque
    }

    /// The activations that a workgroup gives an opaque unit in one step.
    pub fn staged_halves(&self) -> usize {
        self.threads() * self.rows * self.unit.depth
    }

    pub fn threads(&self) -> usize {
        self.down * self.across * self.split * self.unit.threads
    }

    /// The results of one thread.
    pub fn totals(&self) -> usize {
        self.rows * self.columns * self.unit.results()
    }

    /// The rows of a workgroup's tile.
    pub fn height(&self) -> usize {
        self.down * self.rows * self.unit.lines
    }

    /// The columns of a workgroup's tile.
    pub fn width(&self) -> usize {
        self.across * self.columns * self.unit.lines
    }

    pub fn steps(&self) -> usize {
        self.turns * self.unrolled
    }

    /// Rough cycles on the busiest multiprocessor. The factors follow a fit to timings of `--tune` on an H200.
    fn cost(&self, [rows, columns, _]: [usize; 3]) -> usize {
        let (unit, subgroups, loads) =
            (self.unit, self.threads() / self.unit.threads, self.rows + self.columns);
        let groups =
            (rows.div_ceil(self.height()) * columns.div_ceil(self.width())).div_ceil(unit.processors);
        let registers = self.totals() + self.unrolled * loads * unit.depth / 2 + 30;
        let waves = groups.div_ceil((65536 / (registers * self.threads())).clamp(1, 64 / subgroups));
        let bytes = groups * self.split * self.steps() * unit.givers() * unit.depth * 2;
        // The weights of a kernel with no loop arrive before it starts.
        let memory =
            bytes * (5 * self.height().min(rows) + self.width() * if self.turns > 1 { 10 } else { 3 }) / 1000;
        let joining = if self.split > 1 { 2 * self.totals() } else { 0 };
        let work = groups * subgroups * (self.steps() * loads * 15 / 4 + joining + 26);
        let latency =
            waves * (self.turns * if self.columns == 8 { 600 } else { 254 } + 38 * self.steps() * loads);
        memory + work + latency
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, columns, down, across, split, turns, unrolled, .. } = self;
        write!(out, "matrix {rows}x{columns} in {down}x{across}, split {split}, {turns}x{unrolled} steps")
    }
}
