//! Kernels that share one launch: a product, work along its rows, and a product of those rows, as in attention.
//!
//! A workgroup takes a few rows through all three. What lies between them stays in workgroup memory.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::ending::Ending;
use super::evaluate::Evaluator;
use super::index::Index;
use super::ir::Statement;
use super::machine::Machine;
use super::thread::Thread;
use super::tile::{self, Space};
use crate::graph::{Id, count};

/// The most terms of one row in a product. Each workgroup reads the whole second factor, which is that large.
pub const MAX_TERMS: usize = 1 << 15;
const MAX_HEIGHT: usize = 16;

/// The runs of three kernels in which each result is read by the next alone, and is none of `kept`.
/// `reads` lists what each kernel reads.
pub fn candidates(reads: &BTreeMap<Id, Vec<Id>>, kept: impl Iterator<Item = Id>) -> Vec<[Id; 3]> {
    let mut readers: HashMap<Id, Option<Id>> = kept.map(|id| (id, None)).collect();
    for (&kernel, ids) in reads {
        ids.iter()
            .for_each(|&id| _ = readers.entry(id).and_modify(|only| *only = None).or_insert(Some(kernel)));
    }
    let reader = |id| readers.get(&id).copied().flatten();
    reads.keys().filter_map(|&first| Some([first, reader(first)?, reader(reader(first)?)?])).collect()
}

/// The part of a shape that one workgroup takes: `height` along the axis `rows`, and all of the axes after it.
fn share(shape: &[usize], rows: usize, height: usize) -> Vec<usize> {
    [&vec![1; rows], &[height][..], &shape[rows + 1..]].concat()
}

pub struct Plan {
    /// The axes that are divided among workgroups. The last is that of the rows.
    outer: Vec<usize>,
    /// The rows of a workgroup.
    height: usize,
    pub threads: usize,
    stages: Vec<tile::Plan>,
}

impl Plan {
    /// The plans that fit, best first.
    pub fn all(spaces: &[Space], outer: &[usize], machine: &Machine) -> Vec<Self> {
        let plan = |height: usize, threads: usize| {
            let stage = |space: &Space| {
                let shape = share(space.shape, outer.len() - 1, height);
                tile::Plan::in_workgroup(&Space { shape: &shape, ..*space }, machine, threads)
            };
            Some(Self {
                outer: outer.to_vec(),
                height,
                threads,
                stages: spaces.iter().map(stage).collect::<Option<_>>()?,
            })
        };
        let heights = 1..=outer[outer.len() - 1].min(MAX_HEIGHT);
        let mut plans = Vec::from_iter(
            heights.flat_map(|height| [64, 128, 256].map(|threads| plan(height, threads))).flatten(),
        );
        plans.sort_by_key(|plan| {
            plan.stages.iter().map(tile::Plan::work).sum::<usize>()
                * (plan.groups() * plan.threads).max(machine.threads)
        });
        // Where a launch costs little, three kernels beat one that waits for memory in a loop.
        if machine.starts_early && !plans.first().is_some_and(Self::is_flat) { Vec::new() } else { plans }
    }

    fn is_flat(&self) -> bool {
        self.stages.iter().all(|stage| stage.is_flat)
    }

    /// The workgroups along each outer axis.
    fn grid(&self) -> Vec<usize> {
        let (rows, batch) = self.outer.split_last().expect("there are rows");
        [batch, &[rows.div_ceil(self.height)]].concat()
    }

    pub fn groups(&self) -> usize {
        count(&self.grid())
    }

    /// Writes the stages, each of which stores a node and has an ending.
    pub fn run(&self, e: &mut Evaluator, stages: &[(Id, Ending)], local: &Index, group: &Index) {
        let group = e.code.confine(group, self.groups());
        let (mut origin, rows) = (e.code.unravel(group, &self.grid()), self.outer.len() - 1);
        origin[rows] = origin[rows].clone() * self.height as i64;
        for (number, ((root, ending), plan)) in stages.iter().zip(&self.stages).enumerate() {
            let is_last = number + 1 == stages.len();
            if !is_last {
                e.keep_in_workgroup(*root, &origin, share(&e.graph.nodes[*root].shape, rows, self.height));
            }
            e.begin(*root);
            Thread::new(e, plan, ending, local, &Index::default()).moved_by(&origin).run(e);
            if !is_last {
                e.code.push(Statement::Barrier);
            }
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "chain of {} rows in {} threads", self.height, self.threads)?;
        self.stages.iter().try_for_each(|stage| write!(out, "; {stage}"))
    }
}
