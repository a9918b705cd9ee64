//! The end of every kernel: the work that follows its reduction, and the store.

use super::arithmetic::Number;
use super::evaluate::Evaluator;
use super::fuse::Fused;
use super::index::Index;
use super::ir::Value;
use crate::graph::{Form, Id};

pub struct Ending<'a> {
    pub fused: &'a Fused,
    /// The shape of the results, before the views that lead to the stored node.
    pub results: &'a [usize],
}

/// Coordinates among the results, and the total of the reduction there.
pub struct Place {
    pub at: Vec<Index>,
    pub total: Option<(Id, Number)>,
}

impl Ending<'_> {
    /// Computes and stores the results at some places, unless `active` is false.
    pub fn store(&self, e: &mut Evaluator, active: Option<Value>, places: Vec<Place>) {
        let nodes = e.graph.nodes;
        let mut results = Vec::new();
        for Place { mut at, total } in places {
            e.set_total(total);
            let inside = e.inside(&at, self.results);
            let condition = e.code.both(active, inside);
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
        e.store(e.destination(), results);
    }
}
