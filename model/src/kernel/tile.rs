//! How a kernel's work is divided among threads.
//!
//! A thread keeps a tile of results in registers, so that each load feeds several of them. At batch 1 that
//! leaves too few threads, so several share each tile, take turns along the reduction, and add up at the end.

use std::fmt;

use super::ir::MAX_LANES;
use super::machine::Machine;
use crate::graph::{Tiling, count};

const WORKGROUP: usize = 128;
const MAX_SPLIT: usize = 64;
/// A window of up to this many elements is unrolled whole, so that neighbouring results share its loads.
const MAX_UNROLL: usize = 8;

/// What a kernel iterates over.
#[derive(Clone, Copy)]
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

impl Space<'_> {
    fn splits_inside(&self) -> bool {
        self.tiling.is_none() && self.inner.is_some_and(|axis| self.reduced.contains(&axis))
    }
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
        // Each guess at the threads that keep the GPU busy has its own order of the tiles.
        let ranked = [machine.threads, machine.threads * 4, machine.threads / 4, 1].map(|threads| {
            let plan = |tile| {
                let plan = Self::unshared(space, tile);
                let workgroup =
                    WORKGROUP.min(1 << (machine.shared_words / (plan.totals() * space.words)).ilog2());
                // Neighbouring threads should read neighbouring memory, so a product keeps some columns side by side.
                let limit = if space.tiling.is_some() { workgroup / 4 } else { workgroup };
                let plan = plan.shared(limit, &Machine { threads, ..*machine });
                Self { tiles: (workgroup / plan.split).min(count(&plan.grid).next_power_of_two()), ..plan }
            };
            let mut plans = Vec::from_iter(tiles(space).into_iter().map(plan));
            let threads = if threads == 1 { machine.threads } else { threads };
            plans.sort_by_key(|plan| plan.work().saturating_mul(plan.threads().max(threads)));
            plans.into_iter().enumerate()
        });
        let mut ranked = Vec::from_iter(ranked.into_iter().flatten());
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().fold(Vec::new(), |mut plans, (_, plan)| {
            plans.extend((!plans.contains(&plan)).then_some(plan));
            plans
        })
    }

    /// The best guess by which one workgroup of `threads` does it all, with no tile past the last row.
    pub fn in_workgroup(space: &Space, machine: &Machine, threads: usize) -> Option<Self> {
        let plan = |tile| {
            let plan = Self::unshared(space, tile);
            let is_whole =
                plan.rows.axis.is_none_or(|axis| space.shape[axis].is_multiple_of(plan.rows.length));
            let limit = threads / count(&plan.grid).next_power_of_two();
            let plan = plan.shared(limit, &Machine { threads, ..*machine });
            (is_whole && limit > 0).then(|| Self { tiles: threads / plan.split, ..plan })
        };
        tiles(space).into_iter().filter_map(plan).min_by_key(Self::work)
    }

    /// With one thread for each tile.
    fn unshared(space: &Space, (rows, columns): (Run, Run)) -> Self {
        let (&Space { shape, reduced, .. }, split_inside) = (space, space.splits_inside());
        let mut order = reduced.to_vec();
        order.sort_by_key(|&axis| split_inside && Some(axis) == space.inner);
        let unrolled = Run::along(order.last().copied(), |axis| match shape[axis] {
            length if length <= MAX_UNROLL => length,
            length => [MAX_LANES, 2].into_iter().find(|&lanes| length.is_multiple_of(lanes)).unwrap_or(1),
        });
        let steps = |axis| shape[axis] / if Some(axis) == unrolled.axis { unrolled.length } else { 1 };
        let loops = order.into_iter().map(|axis| (axis, steps(axis))).collect();
        let mut grid = shape.to_vec();
        reduced.iter().for_each(|&axis| grid[axis] = 1);
        for run in [rows, columns] {
            run.axis.into_iter().for_each(|axis| grid[axis] = grid[axis].div_ceil(run.length));
        }
        Self {
            rows,
            columns,
            unrolled,
            loops,
            grid,
            split: 1,
            split_inside,
            tiles: 1,
            exchanges: false,
            is_flat: false,
        }
    }

    /// With as many threads for each tile as pay, up to `limit`.
    fn shared(self, limit: usize, machine: &Machine) -> Self {
        let (split_inside, mut plan) = (self.split_inside, self);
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
        while plan.split < limit.min(MAX_SPLIT)
            && plan.turns() >= if split_inside { 2 } else { 4 }
            && wanted(&plan)
        {
            plan.split *= 2;
        }
        let subgroup = machine.subgroup;
        if subgroup > 1 && split_inside && plan.split > subgroup && plan.turns() * plan.split <= 16 * subgroup
        {
            plan.split = subgroup;
        }
        plan.exchanges = split_inside && (2..=subgroup).contains(&plan.split);
        plan.is_flat = plan.turns() * plan.loads() <= machine.flat_loads;
        plan
    }

    /// The results of one thread.
    fn totals(&self) -> usize {
        self.rows.length * self.columns.length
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

    /// About how many instructions a thread runs, with a load counted as several.
    pub fn work(&self) -> usize {
        let turn = self.totals() * self.unrolled.length + 16 * self.loads() + 16;
        self.turns() * turn + self.totals() * if self.split > 1 { 16 } else { 8 } + 64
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
fn tiles(space: &Space) -> Vec<(Run, Run)> {
    let long = |axis: &usize| space.shape[*axis] > 1;
    let columns =
        |axis: Option<usize>, most: usize| Run::along(axis.filter(long), |axis| space.shape[axis].min(most));
    let Some(tiling) = space.tiling else {
        return vec![(
            Run::NONE,
            columns(space.inner.filter(|_| !space.splits_inside() && !space.spread), MAX_LANES),
        )];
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
