//! Chooses how a kernel divides its work, and writes it.

use super::early;
use super::ending::Ending;
use super::evaluate::{Evaluator, Stored};
use super::fuse::Fused;
use super::ir::{Expr, Kernel, Type};
use super::layout::{Layout, Storage};
use super::machine::Machine;
use super::matrix::{self, Product};
use super::thread::{Thread, reduction};
use super::tile::{self, Space};
use crate::graph::{Form, Id, count};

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
    pub machine: Machine,
    /// Whether the model was asked to run in half precision.
    pub lowered: bool,
}

impl Generator<'_> {
    /// Writes the kernel that stores `root`, by the plan of this rank. The first is the best guess, and always exists.
    pub fn generate(&self, root: Id, fused: &Fused, rank: usize) -> Option<Launch> {
        let nodes = self.graph.nodes;
        let first = fused.reductions.first().map(|&id| (&nodes[id], reduction(&nodes[id])));
        let over = first.map_or(&nodes[root], |(node, _)| &nodes[node.operands[0]]);
        let ending = Ending {
            fused,
            results: first.filter(|_| !fused.spread).map_or(&over.shape, |(node, _)| &node.shape),
        };
        let mut evaluator = Evaluator::new(self.graph, root);
        evaluator.code.half_lanes = self.machine.half_lanes;

        let product = fused.reductions.first().and_then(|&id| Product::of(self.graph, id, self.lowered));
        let (threads, groups, design) = if let (Some(product), Some(unit)) = (product, self.machine.matrix) {
            let plan = *matrix::Plan::all(product.sizes(), &self.machine, unit).get(rank)?;
            let (groups, [local, group]) =
                launch_grid(&mut evaluator, plan.threads(), matrix::groups(&product, &plan));
            matrix::Thread::new(&mut evaluator, &product, &plan, &local, &group).run(&mut evaluator, &ending);
            (plan.threads(), groups, format!("{:?} {plan}", product.sizes()))
        } else {
            let space = Space {
                shape: &over.shape,
                reduced: first.map_or(&[], |(_, reduction)| &reduction.axes),
                inner: over.contiguous_axis(),
                tiling: first.and_then(|(_, reduction)| reduction.tiling),
                spread: fused.spread,
                words: Storage(over.dtype).words(),
            };
            let plan = tile::Plan::all(&space, &self.machine).into_iter().nth(rank)?;
            let threads = plan.tiles * plan.split;
            let (groups, [local, group]) =
                launch_grid(&mut evaluator, threads, count(&plan.grid).div_ceil(plan.tiles));
            Thread::new(&mut evaluator, &plan, &ending, &local, &group).run(&mut evaluator);
            (threads, groups, format!("{:?}/{:?} {plan}", space.shape, space.reduced))
        };
        let kernel = evaluator.code.finish(threads as u32);
        let kernel = if self.machine.starts_early { early::hoist(kernel) } else { kernel };
        Some(Launch { kernel, groups, arguments: evaluator.arguments, design })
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

/// The workgroups to launch, and a thread's number in its workgroup and that of its workgroup.
fn launch_grid(e: &mut Evaluator, threads: usize, groups: usize) -> ([u32; 3], [super::index::Index; 2]) {
    let layers = groups.div_ceil(MAX_GROUPS);
    let width = groups.div_ceil(layers);
    let [local, x, y] = [(Expr::LocalId, threads), (Expr::GroupId(0), width), (Expr::GroupId(1), layers)]
        .map(|(id, limit)| {
            let value = e.code.expression(Type::I32, id);
            e.code.bounded(value, limit)
        });
    ([width as u32, layers as u32, 1], [local, y * width as i64 + x])
}
