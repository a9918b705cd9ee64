//! The one kernel generator: reduce into a tile, join the threads that share it, then finish and store.

use hcq::DType;

use super::arithmetic::Number;
use super::evaluate::{Evaluator, Stored};
use super::fuse::Fused;
use super::index::Index;
use super::ir::{Expr, Kernel, MAX_LANES, Memory, Statement, Type, Value};
use super::layout::{Layout, Storage};
use super::tile::{Plan, Run, Space};
use crate::graph::{Form, Id, Node, Op, Reduction, count, is_float};

/// WebGPU promises this many workgroups along an axis.
const MAX_GROUPS: usize = 65535;

/// The result of a reduction for one element.
type Total = (Id, Number);

/// A kernel, and how to run it.
pub struct Launch {
    pub kernel: Kernel,
    pub groups: [u32; 3],
    /// The tensor in each of its buffers. It writes the first.
    pub arguments: Vec<(Id, Layout)>,
}

/// Writes the kernel that stores `root`, for a GPU that needs about `threads` threads to be busy.
pub fn generate(
    nodes: &[Node],
    storage: &[Option<Storage>],
    root: Id,
    fused: &Fused,
    threads: usize,
) -> Launch {
    let first = fused.reductions.first().map(|&id| (&nodes[id], reduction(&nodes[id])));
    let over = first.map_or(&nodes[root], |(node, _)| &nodes[node.operands[0]]);
    let space = Space {
        shape: &over.shape,
        reduced: first.map_or(&[], |(_, reduction)| &reduction.axes),
        inner: over.contiguous_axis(),
        tiling: first.and_then(|(_, reduction)| reduction.tiling),
        spread: fused.spread,
        words: Storage(over.dtype).words(),
    };
    let plan = Plan::new(&space, threads);
    let groups = count(&plan.grid).div_ceil(plan.tiles);
    let layers = groups.div_ceil(MAX_GROUPS);
    let groups = [groups.div_ceil(layers), layers];

    let mut evaluator = Evaluator::new(Stored { nodes, storage }, root);
    let results = first.filter(|_| !fused.spread).map_or(space.shape, |(node, _)| &node.shape);
    let thread = Thread::new(&mut evaluator, &plan, fused, results, groups);
    thread.run(&mut evaluator);
    Launch {
        kernel: evaluator.code.finish((plan.tiles * plan.split) as u32),
        groups: [groups[0] as u32, groups[1] as u32, 1],
        arguments: evaluator.arguments,
    }
}

fn reduction(node: &Node) -> &Reduction {
    let Form::Reduce(reduction) = &node.form else { unreachable!("only reductions are listed as such") };
    reduction
}

/// Moves coordinates along the axis of a run.
fn moved(at: &[Index], run: Run, by: Index) -> Vec<Index> {
    let mut at = at.to_vec();
    if let Some(axis) = run.axis {
        at[axis] = at[axis].clone() + by;
    }
    at
}

/// One thread's part in a kernel.
struct Thread<'a> {
    plan: &'a Plan,
    fused: &'a Fused,
    /// The shape of the results, before the views that lead to the stored node.
    results: &'a [usize],
    /// The coordinates of its tile's first element.
    corner: Vec<Index>,
    /// Its tile's number in the workgroup, and its own among the threads that share the tile.
    tile: Index,
    turn: Index,
    /// False in a spare thread of the last workgroup.
    active: Option<Value>,
}

impl<'a> Thread<'a> {
    fn new(
        e: &mut Evaluator,
        plan: &'a Plan,
        fused: &'a Fused,
        results: &'a [usize],
        groups: [usize; 2],
    ) -> Self {
        let ids = [
            (Expr::LocalId, plan.tiles * plan.split),
            (Expr::GroupId(0), groups[0]),
            (Expr::GroupId(1), groups[1]),
        ];
        let [local, x, y] = ids.map(|(id, limit)| {
            let value = e.code.expression(Type::I32, id);
            e.code.bounded(value, limit)
        });
        let (outer, inner) = e.code.divide(&local, if plan.split_inside { plan.split } else { plan.tiles });
        let (tile, turn) = if plan.split_inside { (outer, inner) } else { (inner, outer) };
        let number = (y * groups[0] as i64 + x) * plan.tiles as i64 + tile.clone();
        let active = e.code.check(&number, count(&plan.grid));
        let number = e.code.confine(&number, count(&plan.grid));

        // A workgroup of a product covers a few columns of several rows, so that both factors are read from cache.
        let across = plan.columns.axis.map_or(1, |axis| plan.grid[axis]);
        let most = if plan.rows.axis.is_some() { plan.tiles.min(16) } else { across };
        let band =
            (1..=most.min(across)).rfind(|&band| across.is_multiple_of(band)).filter(|&band| band >= 3);
        let band = band.unwrap_or(across);
        let mut grid = plan.grid.clone();
        plan.columns.axis.into_iter().for_each(|axis| grid[axis] = 1);
        let mut corner = e.code.unravel(number, &[&[across / band], &grid[..], &[band]].concat());
        e.vector = corner.remove(0) * band as i64 + corner.pop().unwrap_or_default();
        if let Some(axis) = plan.rows.axis {
            corner[axis] = corner[axis].clone() * plan.rows.length as i64;
        }
        let corner = moved(&corner, plan.columns, e.vector.clone() * plan.columns.length as i64);
        Self { plan, fused, results, corner, tile, turn, active }
    }

    fn run(&self, e: &mut Evaluator) {
        let Plan { split, unrolled, .. } = *self.plan;
        let whole_tile = || (0..self.vectors()).map(Index::from);
        if self.fused.spread {
            for &id in &self.fused.reductions {
                let mut totals = self.accumulate(e, id);
                if split > 1 {
                    let shared = self.publish(e, id, &totals);
                    totals = self.join(e, id, shared, Index::default());
                }
                e.totals.insert(id, totals[0]);
            }
            self.sweep(e, |e, step| {
                let start: Vec<_> =
                    self.corner.iter().cloned().zip(step).map(|(at, step)| at + step).collect();
                self.finish(
                    e,
                    (0..unrolled.length).map(|lane| (moved(&start, unrolled, lane.into()), None)).collect(),
                );
            });
        } else if let [id] = self.fused.reductions[..] {
            let totals = self.accumulate(e, id);
            let finish = |e: &mut Evaluator, vector: &Index, totals: &[Number]| {
                let places = self.vector(e, vector).into_iter().zip(totals);
                self.finish(e, places.map(|(at, &total)| (at, Some((id, total)))).collect());
            };
            if split == 1 {
                return whole_tile()
                    .zip(totals.chunks(self.lanes()))
                    .for_each(|(at, totals)| finish(e, &at, totals));
            }
            let shared = self.publish(e, id, &totals);
            e.share(self.vectors(), &self.turn, split, |e, vector| {
                let totals = self.join(e, id, shared, vector.clone());
                finish(e, &vector, &totals);
            });
        } else {
            let places = self.vector(e, &Index::default());
            self.finish(e, places.into_iter().map(|at| (at, None)).collect());
        }
    }

    /// A tile is a number of vectors, each of some lanes along the columns.
    fn lanes(&self) -> usize {
        self.plan.columns.length.min(MAX_LANES)
    }

    fn vectors(&self) -> usize {
        self.plan.rows.length * self.plan.columns.length / self.lanes()
    }

    /// The coordinates of the elements in one vector of the tile.
    fn vector(&self, e: &mut Evaluator, vector: &Index) -> Vec<Vec<Index>> {
        let (row, part) = e.code.divide(vector, self.plan.columns.length / self.lanes());
        let start = moved(&self.corner, self.plan.rows, row);
        let lanes = self.lanes() as i64;
        (0..lanes).map(|lane| moved(&start, self.plan.columns, part.clone() * lanes + lane)).collect()
    }

    /// Runs `body` for this thread's share of the steps through the reduced axes, with the offset along each axis.
    fn sweep(&self, e: &mut Evaluator, body: impl FnOnce(&mut Evaluator, Vec<Index>)) {
        let (loops, split) = (&self.plan.loops, self.plan.split);
        let steps: Vec<_> = loops.iter().map(|(_, steps)| *steps).collect();
        // Threads take turns along as few axes as divide evenly, which keeps divisions out of the inner loop.
        let shared = (0..steps.len()).rfind(|&from| count(&steps[from..]).is_multiple_of(split)).unwrap_or(0);
        let (outer, inner) = steps.split_at(shared);
        e.repeat(count(outer), |e, round| {
            let mut position = e.code.unravel(round, outer);
            e.share(count(inner), &self.turn, split, |e, step| {
                position.extend(e.code.unravel(step, inner));
                let mut offsets = vec![Index::default(); self.corner.len()];
                for (&(axis, _), at) in loops.iter().zip(position) {
                    let unrolled = self.plan.unrolled;
                    offsets[axis] = at * if Some(axis) == unrolled.axis { unrolled.length as i64 } else { 1 };
                }
                body(e, offsets);
            });
        });
    }

    /// This thread's part of a reduction, for each element of its tile.
    fn accumulate(&self, e: &mut Evaluator, id: Id) -> Vec<Number> {
        let nodes = e.graph.nodes;
        let (op, dtype, source) = (reduction(&nodes[id]).op, nodes[id].dtype, nodes[id].operands[0]);
        let inlined_product =
            matches!(nodes[source].form, Form::Map(Op::Mul)) && e.graph.storage[source].is_none();
        let factors =
            (op == Op::Add && is_float(dtype) && inlined_product).then_some(&nodes[source].operands);
        let places: Vec<_> = (0..self.vectors()).flat_map(|vector| self.vector(e, &vector.into())).collect();
        let identity = e.code.number(dtype, op.identity(dtype));
        let variables: Vec<_> = places.iter().map(|_| identity.map(|word| e.code.variable(word))).collect();
        self.sweep(e, |e, step| {
            let mut totals: Vec<_> =
                variables.iter().map(|variable| variable.map(|word| e.code.read(word))).collect();
            for lane in 0..self.plan.unrolled.length {
                let step = moved(&step, self.plan.unrolled, lane.into());
                for (place, total) in places.iter().zip(&mut totals) {
                    let at: Vec<_> =
                        place.iter().zip(&step).map(|(at, step)| at.clone() + step.clone()).collect();
                    *total = if let Some(factors) = factors {
                        let [a, b] = [0, 1].map(|factor| e.element(factors[factor], &at).low);
                        e.code.expression(Type::F32, Expr::MulAdd(a, b, total.low)).into()
                    } else {
                        let element = e.element(source, &at);
                        e.code.apply(op, dtype, dtype, &[*total, element])
                    };
                }
            }
            variables.iter().zip(totals).for_each(|(&variable, total)| e.code.assign(variable, total));
        });
        variables.into_iter().map(|variable| variable.map(|word| e.code.read(word))).collect()
    }

    /// The index in workgroup memory of a partial result's first word.
    fn slot(&self, storage: Storage, vector: Index, turn: Index, lane: usize) -> Index {
        let (split, tiles) = (self.plan.split as i64, self.plan.tiles as i64);
        let thread = match self.plan.split_inside {
            true => self.tile.clone() * split + turn,
            false => turn * tiles + self.tile.clone(),
        };
        ((vector * (split * tiles) + thread) * self.lanes() as i64 + lane as i64) * storage.words() as i64
    }

    /// Shows the partial results to the workgroup.
    fn publish(&self, e: &mut Evaluator, id: Id, partials: &[Number]) -> Memory {
        let storage = in_registers(e.graph.nodes[id].dtype);
        e.code.shared.push(storage.array(partials.len() * self.plan.split * self.plan.tiles));
        let shared = Memory::Shared(e.code.shared.len() - 1);
        let slot =
            |at: usize| self.slot(storage, (at / self.lanes()).into(), self.turn.clone(), at % self.lanes());
        e.store(
            shared,
            partials.iter().enumerate().map(|(at, &partial)| (slot(at), None, partial)).collect(),
        );
        e.code.push(Statement::Barrier);
        shared
    }

    /// Combines what the threads of the tile published for one of its vectors.
    fn join(&self, e: &mut Evaluator, id: Id, shared: Memory, vector: Index) -> Vec<Number> {
        let (op, dtype) = (reduction(&e.graph.nodes[id]).op, e.graph.nodes[id].dtype);
        let (storage, at_once) = (in_registers(dtype), self.plan.split.min(MAX_LANES));
        let identity = e.code.number(dtype, op.identity(dtype));
        let variables: Vec<_> =
            (0..self.lanes()).map(|_| identity.map(|word| e.code.variable(word))).collect();
        e.repeat(self.plan.split / at_once, |e, round| {
            for (lane, &variable) in variables.iter().enumerate() {
                let mut total = variable.map(|word| e.code.read(word));
                for turn in 0..at_once as i64 {
                    let slot =
                        self.slot(storage, vector.clone(), round.clone() * at_once as i64 + turn, lane);
                    let partial = e.load(shared, slot, storage);
                    total = e.code.apply(op, dtype, dtype, &[total, partial]);
                }
                e.code.assign(variable, total);
            }
        });
        variables.into_iter().map(|variable| variable.map(|word| e.code.read(word))).collect()
    }

    /// Computes and stores the results at some places, each with the total of the reduction there.
    fn finish(&self, e: &mut Evaluator, places: Vec<(Vec<Index>, Option<Total>)>) {
        let nodes = e.graph.nodes;
        let mut results = Vec::new();
        for (mut at, total) in places {
            e.set_total(total);
            let inside = e.inside(&at, self.results);
            let condition = e.code.both(self.active, inside);
            for &id in self.fused.views.iter().rev().filter(|_| !self.fused.reductions.is_empty()) {
                let (node, source) = (&nodes[id], &nodes[nodes[id].operands[0]]);
                let Form::View(view) = &node.form else { unreachable!("only views are listed as such") };
                let inverse =
                    view.inverse(&source.shape, &node.shape).expect("the view shows each element once");
                at = e.through(&inverse, &at, &source.shape, &node.shape);
            }
            let (index, number) = e.result(&at);
            results.push((index, condition, number));
        }
        e.store(Memory::Buffer(0), results);
    }
}

/// The storage that keeps every digit of a partial result.
fn in_registers(dtype: DType) -> Storage {
    Storage(if dtype == DType::F16 { DType::F32 } else { dtype })
}
