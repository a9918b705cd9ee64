//! Chooses how a kernel divides its work, and writes it.

use super::ending::Ending;
use super::evaluate::{Evaluator, Stored};
use super::fuse::{MAX_READS, Schedule};
use super::index::Index;
use super::ir::{Expr, Kernel, Type};
use super::layout::{Layout, Storage};
use super::machine::{Machine, MatrixUnit};
use super::matrix::{self, Product};
use super::thread::{Thread, reduction};
use super::tile::{self, Space};
use super::{chain, early};
use crate::graph::{Form, Id, count, is_float};

/// WebGPU promises this many workgroups along an axis.
const MAX_GROUPS: usize = 65535;

/// A kernel, and how to run it.
pub struct Launch {
    pub kernel: Kernel,
    pub groups: [u32; 3],
    /// The tensor in each of its buffers. It writes the first.
    pub arguments: Vec<(Id, Layout)>,
    /// Its plan, for the log.
    pub design: String,
}

#[derive(Clone, Copy)]
pub struct Generator<'a> {
    pub graph: Stored<'a>,
    pub schedule: &'a Schedule,
    pub machine: Machine,
    /// Whether the model was asked to run in half precision.
    pub lowered: bool,
}

impl<'a> Generator<'a> {
    /// Writes the kernel that stores the last of `roots`, by the plan of this rank. The first is the best guess.
    /// It always exists for one node, and for several only if they suit a chain.
    pub fn generate(&self, roots: &[Id], rank: usize) -> Option<Launch> {
        let &[root] = roots else { return self.chain(roots, rank) };
        let (space, ending) = self.stage(root);
        if let Some((product, unit)) = self.for_matrix_unit(root) {
            let plan = *matrix::Plan::all(product.sizes(), &self.machine, unit).get(rank)?;
            let (design, groups) = (format!("{:?} {plan}", product.sizes()), matrix::groups(&product, &plan));
            return self.launch(root, design, [groups, plan.threads()], |e, local, group| {
                matrix::Thread::new(e, &product, &plan, local, group).run(e, &ending)
            });
        }
        let plan = tile::Plan::all(&space, &self.machine).into_iter().nth(rank)?;
        let design = format!("{:?}/{:?} {plan}", space.shape, space.reduced);
        let sizes = [count(&plan.grid).div_ceil(plan.tiles), plan.tiles * plan.split];
        self.launch(root, design, sizes, |e, local, group| {
            Thread::new(e, &plan, &ending, local, group).run(e)
        })
    }

    fn chain(&self, roots: &[Id], rank: usize) -> Option<Launch> {
        let (spaces, endings): (Vec<_>, Vec<_>) = roots.iter().map(|&root| self.stage(root)).unzip();
        let ([first, middle, last], (&root, between)) = (spaces.first_chunk()?, roots.split_last()?);
        let outer = &last.shape[..=last.tiling?.rows?];
        let has_rows = |space: &Space| {
            let mut inner = space.reduced.iter().copied().chain(space.tiling.map(|tiling| tiling.columns));
            space.shape.strip_prefix(outer).is_some_and(|row| count(row) <= chain::MAX_TERMS)
                && inner.all(|axis| axis >= outer.len())
        };
        let can_stay =
            |&id: &Id| is_float(self.graph.nodes[id].dtype) && self.graph.nodes[id].shape.starts_with(outer);
        let suits = first.tiling.is_some()
            && middle.spread
            && spaces.iter().all(has_rows)
            && between.iter().all(can_stay)
            && roots.iter().all(|&root| self.for_matrix_unit(root).is_none());
        let stages = Vec::from_iter(roots.iter().copied().zip(endings));
        let write = |plan: &chain::Plan| {
            let design = format!("{:?} {plan}", first.shape);
            self.launch(root, design, [plan.groups(), plan.threads], |e, local, group| {
                plan.run(e, &stages, local, group)
            })
        };
        let plans = suits.then(|| chain::Plan::all(&spaces, outer, &self.machine))?;
        let launches =
            plans.iter().map_while(write).take_while(|launch| launch.arguments.len() <= 1 + MAX_READS);
        launches.filter(|launch| launch.kernel.shared_words() <= self.machine.shared_words).nth(rank)
    }

    /// What the kernel of a node iterates over, and how it ends.
    fn stage(&self, root: Id) -> (Space<'a>, Ending<'a>) {
        let (nodes, fused) = (self.graph.nodes, &self.schedule.kernels[&root]);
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
        let results = first.filter(|_| !fused.spread).map_or(&over.shape, |(node, _)| &node.shape);
        (space, Ending { fused, results })
    }

    fn for_matrix_unit(&self, root: Id) -> Option<(Product<'a>, MatrixUnit)> {
        let (unit, &reduction) = (self.machine.matrix?, self.schedule.kernels[&root].reductions.first()?);
        Some((Product::of(self.graph, reduction, self.lowered)?, unit))
    }

    /// `body` gets a thread's number in its workgroup, and that of its workgroup.
    fn launch(
        &self,
        root: Id,
        design: String,
        [groups, threads]: [usize; 2],
        body: impl FnOnce(&mut Evaluator, &Index, &Index),
    ) -> Option<Launch> {
        let mut e = Evaluator::new(self.graph, root);
        e.code.half_lanes = self.machine.half_lanes;
        let layers = groups.div_ceil(MAX_GROUPS);
        let width = groups.div_ceil(layers);
        let [local, x, y] = [(Expr::LocalId, threads), (Expr::GroupId(0), width), (Expr::GroupId(1), layers)]
            .map(|(id, limit)| {
                let value = e.code.expression(Type::I32, id);
                e.code.bounded(value, limit)
            });
        body(&mut e, &local, &(y * width as i64 + x));
        let kernel = e.code.finish(threads as u32);
        let kernel = if self.machine.starts_early { early::hoist(kernel) } else { kernel };
        (!e.strays).then_some(Launch {
            kernel,
            groups: [width as u32, layers as u32, 1],
            arguments: e.arguments,
            design,
        })
    }

    /// The bytes of an argument that is a constant.
    pub fn constant(&self, id: Id, layout: Layout) -> Option<Vec<u8>> {
        let node = &self.graph.nodes[id];
        let Form::Data(data) = &node.form else { return None };
        Some(match layout.packing {
            Some(packing) => {
                packing.arrange(&Product::of(self.graph, packing.reduction, self.lowered)?, self.graph.nodes)
            }
            None => layout.arrange(data, &node.shape),
        })
    }
}
