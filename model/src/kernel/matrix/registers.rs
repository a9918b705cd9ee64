//! The sums of a product on mma and WMMA, which take their factors from each thread's registers.

use super::{Plan, Thread};
use crate::kernel::evaluate::Evaluator;
use crate::kernel::index::Index;
use crate::kernel::ir::{Statement, Value};

impl Thread<'_> {
    /// Its share of the sums, row by row.
    pub(super) fn accumulate(&self, e: &mut Evaluator) -> Vec<Value> {
        let (&Plan { unit, rows, columns, turns, unrolled, .. }, (weights, start)) =
            (self.plan, self.weights(e));
        let places = Vec::from_iter((0..rows).map(|row| self.row(e, row.into()).0));
        let (zero, slot) = (e.code.float(0.0), e.code.divide(&self.lane, unit.lines * unit.givers()).1);
        let totals = Vec::from_iter((0..self.plan.totals()).map(|_| e.code.variable(zero)));
        let load = |e: &mut Evaluator, step: Index| {
            let mut halves = Vec::new();
            for column in 0..columns {
                let start = start(&step, column) + slot.clone() * unit.depth as i64;
                halves
                    .extend((0..unit.depth).map(|lane| e.code.load(weights, &(start.clone() + lane as i64))));
            }
            halves.extend(self.activations(e, &places, &step).concat());
            Vec::from_iter(halves.chunks(2).map(|pair| e.code.pair(pair[0], pair[1])))
        };
        // A step's registers are loaded again as soon as it is done, so memory is busy while the others multiply.
        let hold = |step| Vec::from_iter(load(e, step).into_iter().map(|pair| e.code.variable(pair)));
        let held = Vec::from_iter(self.steps(0.into()).map(hold));
        e.repeat(turns - 1, |e, turn| {
            for (step, held) in self.steps(turn).zip(&held) {
                self.multiply(e, &step, held, &totals);
                for (pair, &variable) in load(e, step + unrolled as i64).into_iter().zip(held) {
                    e.code.push(Statement::Assign(variable, pair));
                }
            }
        });
        for (step, held) in self.steps((turns - 1).into()).zip(&held) {
            self.multiply(e, &step, held, &totals);
        }
        totals.into_iter().map(|total| e.code.read(total)).collect()
    }

    /// Adds one step to `totals`. `held` has pairs of halves: those of each column, and then those of each row.
    fn multiply(&self, e: &mut Evaluator, step: &Index, held: &[Value], totals: &[Value]) {
        let Plan { unit, columns, .. } = *self.plan;
        let pairs = Vec::from_iter(held.iter().map(|&variable| e.code.read(variable)));
        let mut lines = pairs.chunks(unit.depth / 2);
        let weights = Vec::from_iter(lines.by_ref().take(columns));
        let rows = Vec::from_iter(lines.map(|row| self.within_sum(e, step, row)));
        for (rows, totals) in rows.chunks(unit.rows).zip(totals.chunks(unit.rows * columns * unit.results()))
        {
            for (column, weights) in weights.iter().enumerate() {
                let totals =
                    totals.chunks(unit.results()).skip(column).step_by(columns).flatten().copied().collect();
                e.code.push(Statement::MatrixStep { totals, rows: rows.concat(), column: weights.to_vec() });
            }
        }
    }
}
