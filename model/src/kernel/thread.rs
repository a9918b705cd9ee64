//! Kernels of plain arithmetic: reduce into a tile, join the threads that share it, then finish and store.

use hcq::DType;

use super::arithmetic::Number;
use super::ending::{Ending, Place};
use super::evaluate::Evaluator;
use super::index::Index;
use super::ir::{Binary, Expr, MAX_LANES, Memory, Statement, Type, Value};
use super::layout::Storage;
use super::tile::{Plan, Run};
use crate::graph::{Form, Id, Node, Op, Reduction, count, is_float};

pub fn reduction(node: &Node) -> &Reduction {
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
pub struct Thread<'a> {
    plan: &'a Plan,
    ending: &'a Ending<'a>,
    /// The coordinates of its tile's first element.
    corner: Vec<Index>,
    /// Its tile's number in the workgroup, and its own among the threads that share the tile.
    tile: Index,
    turn: Index,
    /// False in a spare thread of the last workgroup.
    active: Option<Value>,
}

impl<'a> Thread<'a> {
    pub fn new(e: &mut Evaluator, plan: &'a Plan, ending: &'a Ending, local: &Index, group: &Index) -> Self {
        let (outer, inner) = e.code.divide(local, if plan.split_inside { plan.split } else { plan.tiles });
        let (tile, turn) = if plan.split_inside { (outer, inner) } else { (inner, outer) };
        let number = group.clone() * plan.tiles as i64 + tile.clone();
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
        Self { plan, ending, corner, tile, turn, active }
    }

    /// The same part of a space that starts at `origin` along its first axes.
    pub fn moved_by(mut self, origin: &[Index]) -> Self {
        self.corner.iter_mut().zip(origin).for_each(|(at, start)| *at = at.clone() + start.clone());
        self
    }

    pub fn run(&self, e: &mut Evaluator) {
        let (&Plan { split, unrolled, exchanges, .. }, fused) = (self.plan, self.ending.fused);
        e.is_flat = self.plan.is_flat;
        if fused.spread {
            for &id in &fused.reductions {
                let mut totals = self.accumulate(e, id);
                if exchanges {
                    totals[0] = self.exchange(e, id, totals[0]);
                } else if split > 1 {
                    let shared = self.publish(e, id, &totals);
                    totals = self.join(e, id, shared, Index::default());
                }
                e.totals.insert(id, totals[0]);
            }
            self.sweep(e, |e, step| {
                let start: Vec<_> =
                    self.corner.iter().cloned().zip(step).map(|(at, step)| at + step).collect();
                self.finish(e, (0..unrolled.length).map(|lane| moved(&start, unrolled, lane.into())));
            });
        } else if let [id] = fused.reductions[..] {
            let (mut totals, mut active) = (self.accumulate(e, id), self.active);
            if exchanges {
                totals.iter_mut().for_each(|total| *total = self.exchange(e, id, *total));
                let turn = e.code.value(&self.turn);
                let is_first = e.code.with(Binary::Equal, turn, 0);
                active = e.code.both(active, Some(is_first));
            }
            let places = |e: &mut Evaluator, vector: &Index, totals: &[Number]| {
                let places = self.vector(e, vector).into_iter().zip(totals);
                Vec::from_iter(places.map(|(at, &total)| Place { at, total: Some((id, total)) }))
            };
            if split == 1 || exchanges {
                let each = totals
                    .chunks(self.lanes())
                    .enumerate()
                    .flat_map(|(vector, totals)| places(e, &vector.into(), totals));
                let all = each.collect();
                return self.ending.store(e, active, all);
            }
            let shared = self.publish(e, id, &totals);
            e.share(self.vectors(), &self.turn, split, |e, vector| {
                let totals = self.join(e, id, shared, vector.clone());
                let places = places(e, &vector, &totals);
                self.ending.store(e, active, places);
            });
        } else {
            let places =
                Vec::from_iter((0..self.vectors()).flat_map(|vector| self.vector(e, &vector.into())));
            self.finish(e, places);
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
    fn sweep(&self, e: &mut Evaluator, mut body: impl FnMut(&mut Evaluator, Vec<Index>)) {
        let (loops, split) = (&self.plan.loops, self.plan.split);
        let steps: Vec<_> = loops.iter().map(|(_, steps)| *steps).collect();
        // Threads take turns along as few axes as divide evenly, which keeps divisions out of the inner loop.
        let shared = (0..steps.len()).rfind(|&from| count(&steps[from..]).is_multiple_of(split)).unwrap_or(0);
        let (outer, inner) = steps.split_at(shared);
        e.repeat(count(outer), |e, round| {
            let outer = e.code.unravel(round, outer);
            e.share(count(inner), &self.turn, split, |e, step| {
                let position = outer.iter().cloned().chain(e.code.unravel(step, inner));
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
        let shared =
            e.code.workgroup_array(storage.array(partials.len() * self.plan.split * self.plan.tiles));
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

    /// Combines the parts of the threads of a tile, which are neighbours in a subgroup. Each gets the result.
    fn exchange(&self, e: &mut Evaluator, id: Id, part: Number) -> Number {
        let (op, dtype) = (reduction(&e.graph.nodes[id]).op, e.graph.nodes[id].dtype);
        e.code.subgroup = e.code.subgroup.max(self.plan.split);
        (0..self.plan.split.ilog2()).fold(part, |total, bit| {
            let other =
                total.map(|word| e.code.expression(e.code.type_of(word), Expr::Exchange(word, 1 << bit)));
            e.code.apply(op, dtype, dtype, &[total, other])
        })
    }

    fn finish(&self, e: &mut Evaluator, places: impl IntoIterator<Item = Vec<Index>>) {
        self.ending.store(e, self.active, places.into_iter().map(|at| Place { at, total: None }).collect());
    }
}

/// The storage that keeps every digit of a partial result.
fn in_registers(dtype: DType) -> Storage {
    Storage(if dtype == DType::F16 { DType::F32 } else { dtype })
}
