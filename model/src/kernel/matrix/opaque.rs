//! The sums of a product on WebGPU's cooperative matrices, which are loaded and stored only whole.

use super::{Plan, Thread};
use crate::kernel::evaluate::Evaluator;
use crate::kernel::index::Index;
use crate::kernel::ir::{Array, Element, Expr, Statement, Type, Value};

impl Thread<'_> {
    /// Its subgroup's share of the sums, as matrices, row by row.
    pub(super) fn accumulate_matrices(&self, e: &mut Evaluator) -> Vec<Value> {
        let &Plan { unit, rows, columns, down, across, turns, unrolled, .. } = self.plan;
        let (ty, (weights, start)) = (Type::Matrix(unit.lines as u8), self.weights(e));
        e.code.subgroup = unit.threads;
        let len = (unrolled * self.plan.staged_halves()) as u32;
        let staged = e.code.workgroup_array(Array { element: Element::F16, len });
        let subgroup = self.turn.clone() * (down * across) as i64 + self.tile.clone();
        let block = |number: usize| {
            (subgroup.clone() * (unrolled * rows) as i64 + number as i64) * (unit.threads * unit.depth) as i64
        };
        let load = |e: &mut Evaluator, memory, index: Index| {
            let index = e.code.value(&index);
            e.code.load_as(memory, index, 1, ty)[0]
        };
        let places = Vec::from_iter((0..rows).map(|row| self.row(e, row.into()).0));
        let zero = e.code.expression(ty, Expr::Constant(ty, 0));
        let totals = Vec::from_iter((0..rows * columns).map(|_| e.code.variable(zero)));
        e.repeat(turns, |e, turn| {
            let (mut given, mut factors) = (Vec::new(), Vec::new());
            for step in self.steps(turn) {
                factors.extend((0..columns).map(|column| load(e, weights, start(&step, column))));
                let rows = self.activations(e, &places, &step);
                given.extend(rows.iter().map(|row| self.within_sum(e, &step, row)));
            }
            if turns > 1 {
                e.code.push(Statement::Barrier);
            }
            for (number, row) in given.into_iter().enumerate() {
                let first = block(number) + self.lane.clone() * unit.depth as i64;
                e.code.store(
                    staged,
                    &Vec::from_iter((0..).zip(row).map(|(at, half)| (first.clone() + at, None, half))),
                );
            }
            e.code.push(Statement::Barrier);
            for number in 0..unrolled * rows {
                let (activations, factors) =
                    (load(e, staged, block(number)), &factors[number / rows * columns..]);
                for (&total, &weights) in totals[number % rows * columns..].iter().zip(factors).take(columns)
                {
                    let sum = e.code.read(total);
                    let sum = e.code.expression(ty, Expr::MulAdd(activations, weights, sum));
                    e.code.push(Statement::Assign(total, sum));
                }
            }
        });
        totals.into_iter().map(|total| e.code.read(total)).collect()
    }
}
