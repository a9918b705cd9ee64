//! How a kernel's work is divided among threads.
//!
//! A thread keeps a tile of results in registers, so that each load feeds several of them. At batch 1 that
//! leaves too few threads, so several share each tile, take turns along the reduction, and add up at the end.

use std::fmt;

use super::ir::MAX_LANES;
use super::machine::{Machine, SUBGROUP};
use crate::graph::{Tiling, count};

const WORKGROUP: usize = 128;
const MAX_SPLIT: usize = 64;
/// A window of up to this many elements is unrolled whole, so that neighbouring results share its loads.
const MAX_UNROLL: usize = 8;

/// What a kernel iterates over.
pub struct Space<'a> {
    pub shape: &'a [usize],
    pub reduced: &'a [usize],
    /// The axis along which its data is contiguous.
    pub inner: Option<usize>,
    pub tiling: Option<Tiling>,
    /// Whether it has a result for each element of the reduced axes.
    pub spread: bool,
    /// The words in one result.
    pub words: usize,
}

/// A number of neighbours along an axis.
#[derive(Clone, Copy, PartialEq)]
pub struct Run {
    pub axis: Option<usize>,
    pub length: usize,
}

impl Run {
    const NONE: Self = Self { axis: None, length: 1 };

    fn along(axis: Option<usize>, length: impl FnOnce(usize) -> usize) -> Self {
        axis.map_or(Self::NONE, |axis| Self { axis: Some(axis), length: length(axis) })
    }
}

#[derive(PartialEq)]
pub struct Plan {
    /// The tile of one thread.
    pub rows: Run,
    pub columns: Run,
    /// What one turn of the innermost loop covers.
    pub unrolled: Run,
    /// The reduced axes, outermost first, with the steps along each.
    pub loops: Vec<(usize, usize)>,
    /// The tiles along each axis.
    pub grid: Vec<usize>,
    /// The threads that share a tile.
    pub split: usize,
    /// Whether those are neighbours, because the data is contiguous along the reduction.
    pub split_inside: bool,
    /// The tiles of a workgroup.
    pub tiles: usize,
    /// Whether the threads of a tile join their parts inside a subgroup, with no workgroup memory.
    pub exchanges: bool,
    /// Whether its loops are written out.
    pub is_flat: bool,
}

impl Plan {
    /// The best guess, and then others that are worth timing.
    pub fn all(space: &Space, machine: &Machine) -> Vec<Self> {
        let Space { shape, reduced, .. } = *space;
        let split_inside = space.tiling.is_none() && space.inner.is_some_and(|axis| reduced.contains(&axis));
        let mut order = reduced.to_vec();
        order.sort_by_key(|&axis| split_inside && Some(axis) == space.inner);
        let unrolled = Run::along(order.last().copied(), |axis| match shape[axis] {
            length if length <= MAX_UNROLL => length,
            length => [MAX_LANES, 2].into_iter().find(|&lanes| length.is_multiple_of(lanes)).unwrap_or(1),
        });
        let steps = |axis| shape[axis] / if Some(axis) == unrolled.axis { unrolled.length } else { 1 };
        let loops: Vec<_> = order.into_iter().map(|axis| (axis, steps(axis))).collect();
        // Each guess at the threads that keep the GPU busy has its own order of the tiles.
        let ranked = [machine.threads, machine.threads * 4, machine.threads / 4, 1].map(|threads| {
            let plan = |(rows, columns)| {
                Self::with_tile(
                    space,
                    [rows, columns, unrolled],
                    &loops,
                    split_inside,
                    &Machine { threads, ..*machine },
                )
            };
            let mut plans = Vec::from_iter(tiles(space, split_inside).into_iter().map(plan));
            plans.sort_by_key(|plan| plan.cost(if threads == 1 { machine.threads } else { threads }));
            plans.into_iter().enumerate()
        });
        let mut ranked = Vec::from_iter(ranked.into_iter().flatten());
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().fold(Vec::new(), |mut plans, (_, plan)| {
            plans.extend((!plans.contains(&plan)).then_some(plan));
            plans
        })
    }

    fn with_tile(
        space: &Space,
        runs: [Run; 3],
        loops: &[(usize, usize)],
        split_inside: bool,
        machine: &Machine,
    ) -> Self {
        let [rows, columns, unrolled] = runs;
        let mut grid = space.shape.to_vec();
        space.reduced.iter().for_each(|&axis| grid[axis] = 1);
        for run in [rows, columns] {
            run.axis.into_iter().for_each(|axis| grid[axis] = grid[axis].div_ceil(run.length));
        }
        let workgroup =
            WORKGROUP.min(1 << (machine.shared_words / (rows.length * columns.length * space.words)).ilog2());
        let mut plan = Self {
            rows,
            columns,
            unrolled,
            loops: loops.to_vec(),
            grid,
            split: 1,
            split_inside,
            tiles: 1,
            exchanges: false,
            is_flat: false,
        };
        // Neighbouring threads should read neighbouring memory, so a product keeps some columns side by side.
        let limit = MAX_SPLIT.min(if space.tiling.is_some() { workgroup / 4 } else { workgroup });
        // Where a launch costs little, a loop's trips to memory are what takes the time.
        let can_flatten = |plan: &Self| {
            machine.starts_early
                && plan.turns() * plan.loads() > machine.flat_loads
                && plan.threads() < 3 * machine.threads
        };
        let wanted = |plan: &Self| {
            plan.threads() < machine.threads
                || (split_inside && plan.split < 8)
                || plan.turns() > 1024
                || can_flatten(plan)
        };
        while plan.split < limit && plan.turns() >= if split_inside { 2 } else { 4 } && wanted(&plan) {
            plan.split *= 2;
        }
        if machine.exchanges
            && split_inside
            && plan.split > SUBGROUP
            && plan.turns() * plan.split <= 16 * SUBGROUP
        {
            plan.split = SUBGROUP;
        }
        plan.exchanges = machine.exchanges && split_inside && (2..=SUBGROUP).contains(&plan.split);
        plan.is_flat = plan.turns() * plan.loads() <= machine.flat_loads;
        plan.tiles = (workgroup / plan.split).min(count(&plan.grid).next_power_of_two());
        plan
    }

    fn threads(&self) -> usize {
        count(&self.grid) * self.split
    }

    /// The turns that a thread takes through the innermost loop.
    fn turns(&self) -> usize {
        self.loops.iter().map(|(_, steps)| steps).product::<usize>().div_ceil(self.split)
    }

    /// About how many loads one turn has.
    fn loads(&self) -> usize {
        let depth = self.unrolled.length;
        self.rows.length * depth.div_ceil(MAX_LANES) + depth * self.columns.length.div_ceil(MAX_LANES)
    }

    /// A rough time: instructions per thread, with a load counted as several, times the waves of threads.
    fn cost(&self, threads: usize) -> usize {
        let (rows, columns, depth) = (self.rows.length, self.columns.length, self.unrolled.length);
        let turn = rows * columns * depth + 16 * self.loads() + 16;
        let ending = rows * columns * if self.split > 1 { 16 } else { 8 } + 64;
        (self.turns() * turn + ending).saturating_mul(self.threads().max(threads))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, columns, flat) =
            (self.rows.length, self.columns.length, if self.is_flat { ", flat" } else { "" });
        write!(
            out,
            "tile {rows}x{columns}, split {}, {} threads, {} turns{flat}",
            self.split,
            self.threads(),
            self.turns()
        )
    }
}

/// The tiles to choose from, as rows and columns.
fn tiles(space: &Space, split_inside: bool) -> Vec<(Run, Run)> {
    let long = |axis: &usize| space.shape[*axis] > 1;
    let columns =
        |axis: Option<usize>, most: usize| Run::along(axis.filter(long), |axis| space.shape[axis].min(most));
    let Some(tiling) = space.tiling else {
        return vec![(Run::NONE, columns(space.inner.filter(|_| !split_inside && !space.spread), MAX_LANES))];
    };
    let width = space.shape[tiling.columns];
    let widths = [MAX_LANES].into_iter().chain(width.is_multiple_of(2 * MAX_LANES).then_some(2 * MAX_LANES));
    let rows = tiling.rows.filter(long);
    let heights = 1..=rows.map_or(1, |axis| space.shape[axis].min(8));
    let sizes = widths.flat_map(|width| heights.clone().map(move |height| (height, width)));
    let fitting = sizes.filter(|(height, width)| height * width * space.words <= 32);
    fitting
        .map(|(height, width)| (Run::along(rows, |_| height), columns(Some(tiling.columns), width)))
        .collect()
}
