//! Products on a GPU's matrix units.
//!
//! Threads load their factors straight from memory: at batch 1 staging them would only add a wait. The order
//! along the sum is free, so a thread takes whole vectors of activations. The weights are packed to match, in an
//! order that also gives each thread a run of neighbouring columns.

mod opaque;
mod packing;
mod plan;
mod registers;

pub use packing::Packing;
use plan::VECTOR;
pub use plan::{Plan, Product};

use super::ending::{Ending, Place};
use super::evaluate::Evaluator;
use super::index::Index;
use super::ir::{Array, Binary, Element, Expr, MAX_LANES, Memory, Statement, Value};
use super::layout::Layout;
use crate::graph::{count, strides};

pub fn groups(product: &Product, plan: &Plan) -> usize {
    let [rows, columns, _] = product.sizes();
    rows.div_ceil(plan.height()) * columns.div_ceil(plan.width())
}

/// One thread's part in a product.
pub struct Thread<'a> {
    product: &'a Product<'a>,
    plan: &'a Plan,
    lane: Index,
    part: Index,
    /// Its subgroup's tile in the workgroup, and its turn among those that share it.
    tile: Index,
    turn: Index,
    first_row: Index,
    /// Its subgroup's tile among those across all the columns.
    column_tile: Index,
}

impl<'a> Thread<'a> {
    pub fn new(
        e: &mut Evaluator,
        product: &'a Product,
        plan: &'a Plan,
        local: &Index,
        group: &Index,
    ) -> Self {
        let (unit, (subgroup, lane)) = (plan.unit, e.code.divide(local, plan.unit.threads));
        let (outer, inner) = e.code.divide(&lane, if unit.parts_inside { unit.parts() } else { unit.lines });
        let (line, part) = if unit.parts_inside { (outer, inner) } else { (inner, outer) };
        let (turn, tile) = e.code.divide(&subgroup, plan.down * plan.across);
        let (across, down) = e.code.divide(&tile, plan.down);
        // Neighbouring workgroups share their weights.
        let group = e.code.confine(group, groups(product, plan));
        let (group_column, group_row) = e.code.divide(&group, product.sizes()[0].div_ceil(plan.height()));
        let first_row = group_row * plan.height() as i64 + down * (plan.rows * unit.lines) as i64 + line;
        Self {
            product,
            plan,
            lane,
            part,
            tile,
            turn,
            first_row,
            column_tile: group_column * plan.across as i64 + across,
        }
    }

    pub fn run(&self, e: &mut Evaluator, ending: &Ending) {
        let Plan { unit, split, rows, down, across, .. } = *self.plan;
        let totals = if unit.is_opaque { self.accumulate_matrices(e) } else { self.accumulate(e) };
        let width = self.plan.totals() / rows;
        if !self.plan.is_joined() {
            return totals
                .chunks(width)
                .enumerate()
                .for_each(|(row, totals)| self.finish(e, ending, row.into(), 0.into(), totals, None));
        }
        let lanes = if unit.is_opaque { unit.results() } else { width.min(MAX_LANES) };
        let (vectors, len) = (self.plan.totals() / lanes, (self.plan.totals() * self.plan.threads()) as u32);
        let shared = e.code.workgroup_array(Array { element: Element::F32, len });
        let start = |turn: Index, vector: Index| {
            ((turn * (down * across) as i64 + self.tile.clone()) * vectors as i64 + vector)
                * (unit.threads * lanes) as i64
        };
        let slot = |turn, vector| start(turn, vector) + self.lane.clone() * lanes as i64;
        let own = |(at, &total): (usize, _)| match unit.is_opaque {
            true => (start(self.turn.clone(), at.into()), None, total),
            false => (slot(self.turn.clone(), (at / lanes).into()) + (at % lanes) as i64, None, total),
        };
        e.code.store(shared, &Vec::from_iter(totals.iter().enumerate().map(own)));
        e.code.push(Statement::Barrier);
        for round in 0..vectors.div_ceil(split) {
            let vector = self.turn.clone() + (round * split) as i64;
            let (exists, vector) = (e.code.check(&vector, vectors), e.code.confine(&vector, vectors));
            let sum = |lane: usize| {
                let partials = Vec::from_iter(
                    (0..split)
                        .map(|turn| e.code.load(shared, &(slot(turn.into(), vector.clone()) + lane as i64))),
                );
                partials
                    .into_iter()
                    .reduce(|sum, partial| e.code.binary(Binary::Add, sum, partial))
                    .expect("there is a turn")
            };
            let sums = Vec::from_iter((0..lanes).map(sum));
            let (row, run) = e.code.divide(&vector, width / lanes);
            self.finish(e, ending, row, run * lanes as i64, &sums, exists);
        }
    }

    /// The coordinates of one of its rows, or of the last if it has none there, and whether it has.
    fn row(&self, e: &mut Evaluator, row: Index) -> (Vec<Index>, Option<Value>) {
        let (product, number) = (self.product, self.first_row.clone() + row * self.plan.unit.lines as i64);
        let (rows, mut at) = (product.sizes()[0], vec![Index::default(); product.shape.len()]);
        let (exists, number) = (e.code.check(&number, rows), e.code.confine(&number, rows));
        for (&axis, coordinate) in
            product.row_axes.iter().zip(e.code.unravel(number, &product.lengths(&product.row_axes)))
        {
            at[axis] = coordinate;
        }
        (at, exists)
    }

    /// Binds the weights. The function gives where those of a step and a column start.
    fn weights(&self, e: &mut Evaluator) -> (Memory, impl Fn(&Index, usize) -> Index + use<>) {
        let packing = Packing { reduction: self.product.reduction, plan: *self.plan };
        let (shape, tile) = (packing.shape(self.product.sizes()[1]), self.column_tile.clone());
        let array = Array { element: Element::F16, len: count(&shape) as u32 };
        let buffer = e.bind_array(self.product.weights.data, Layout::packed(packing), array);
        (Memory::Buffer(buffer), move |step, column| {
            Index::dot(&[tile.clone(), step.clone(), column.into()], &strides(&shape))
        })
    }

    /// The steps along the sum that it takes in one turn of its loop.
    fn steps(&self, turn: Index) -> impl Iterator<Item = Index> {
        let first = self.turn.clone() * self.plan.steps() as i64 + turn * self.plan.unrolled as i64;
        (0..self.plan.unrolled as i64).map(move |step| first.clone() + step)
    }

    /// The vectors along the sum that it gives in one step. Some may be past the end.
    fn vectors(&self, step: &Index) -> impl Iterator<Item = Index> {
        let unit = self.plan.unit;
        let giver = if unit.repeats { Index::default() } else { self.part.clone() };
        let own = (unit.depth / VECTOR) as i64;
        let first = (step.clone() * unit.givers() as i64 + giver) * own;
        (0..own).map(move |vector| first.clone() + vector)
    }

    /// For each row, the elements that it gives in one step. Those past the end of the sum are others.
    fn activations(&self, e: &mut Evaluator, rows: &[Vec<Index>], step: &Index) -> Vec<Vec<Value>> {
        let product = self.product;
        let mut lengths = product.lengths(product.depth_axes);
        *lengths.last_mut().expect("a sum has an axis") /= VECTOR;
        let mut given = vec![Vec::new(); rows.len()];
        for vector in self.vectors(step) {
            let vector = e.code.confine(&vector, count(&lengths));
            let (along, last) = (e.code.unravel(vector, &lengths), product.depth_axes[lengths.len() - 1]);
            for (row, given) in rows.iter().zip(&mut given) {
                let mut at = row.clone();
                product
                    .depth_axes
                    .iter()
                    .zip(&along)
                    .for_each(|(&axis, coordinate)| at[axis] = coordinate.clone());
                let element = |lane: usize| {
                    at[last] = along[lengths.len() - 1].clone() * VECTOR as i64 + lane as i64;
                    e.element(product.activations, &at).low
                };
                given.extend((0..VECTOR).map(element));
            }
        }
        given
    }

    /// A row's part in a step, with zero past the end of the sum, where an infinity would spoil even a zero weight.
    fn within_sum(&self, e: &mut Evaluator, step: &Index, row: &[Value]) -> Vec<Value> {
        let (ty, mut kept) = (e.code.type_of(row[0]), Vec::new());
        let zero = e.code.expression(ty, Expr::Constant(ty, 0));
        for (vector, values) in self.vectors(step).zip(row.chunks(row.len() * VECTOR / self.plan.unit.depth))
        {
            let exists = e.code.check(&vector, self.product.sizes()[2] / VECTOR);
            kept.extend(
                values.iter().map(|&value| exists.map_or(value, |exists| e.code.select(exists, value, zero))),
            );
        }
        kept
    }

    /// Finishes a run of its columns in one of its rows.
    fn finish(
        &self,
        e: &mut Evaluator,
        ending: &Ending,
        row: Index,
        offset: Index,
        totals: &[Value],
        exists: Option<Value>,
    ) {
        let (at, has_row) = self.row(e, row);
        let width = (self.plan.totals() / self.plan.rows) as i64;
        e.vector = self.column_tile.clone() * self.plan.unit.parts() as i64 + self.part.clone();
        let (first, condition) = (e.vector.clone() * width + offset, e.code.both(exists, has_row));
        let place = |(lane, &total): (usize, &Value)| {
            let mut at = at.clone();
            at[self.product.column_axis] = first.clone() + lane as i64;
            Place { at, total: Some((self.product.reduction, total.into())) }
        };
        ending.store(e, condition, totals.iter().enumerate().map(place).collect());
    }
}
