//! Fusion: which tensors are stored, and what the kernel of each one computes on the way.
//!
//! Walking back from the outputs, a node is computed inside its consumer's kernel when that reads each of its
//! elements at most once. A kernel takes in either one reduction, on whose results it goes on working, or
//! several over the same rows whose results are spread back over those rows, as in a softmax.

use std::collections::{BTreeMap, BTreeSet};

use hcq::DType;

use crate::graph::{Form, Id, Node, Op, View};

/// WebGPU promises eight storage buffers, and one is for the result.
pub const MAX_READS: usize = 7;
/// Chains are cut at this length, to bound the size of a kernel and the depth of recursion.
const MAX_DEPTH: usize = 80;
/// A kernel computes every part of a concatenation for each result, and then picks one.
const MAX_PARTS: usize = 16;
/// One workgroup does a whole row.
const MAX_ROW: usize = 1 << 14;
const MAX_REDUCTIONS: usize = 4;

/// The kernels of a graph, by the node that each stores. That is also the order in which they run.
pub struct Schedule {
    pub kernels: BTreeMap<Id, Fused>,
    /// For each node, whether an output depends on it.
    pub live: Vec<bool>,
}

/// The reductions that a kernel computes.
#[derive(Default)]
pub struct Fused {
    /// In the order of the graph. All have one source shape and the same axes.
    pub reductions: Vec<Id>,
    /// Whether the kernel has a result for each element of a row, and not one for the row.
    pub spread: bool,
    /// The views from the stored node down to the reductions. Each shows every element once.
    pub views: Vec<Id>,
    rows: Option<Rows>,
}

/// The source shape and the axes of a reduction.
type Rows = (Vec<usize>, Vec<usize>);

/// How the consumers of a node read it.
#[derive(Clone, PartialEq)]
enum Use {
    /// By one kernel, in step with its results, through some views.
    InStep {
        kernel: Id,
        views: Vec<Id>,
        per_row: bool,
    },
    /// At most once for each element, by way of the given node.
    Once(Id),
    Many,
}

impl Schedule {
    pub fn new(nodes: &[Node], outputs: impl IntoIterator<Item = Id>) -> Self {
        let upstream = upstream_reductions(nodes);
        let mut stored = BTreeSet::from_iter(outputs);
        loop {
            let schedule = Self::fuse(nodes, &upstream, &stored);
            let cuts = schedule.cuts(nodes);
            if cuts.is_empty() {
                return schedule;
            }
            stored.extend(cuts);
        }
    }

    fn fuse(nodes: &[Node], upstream: &[Option<Id>], stored: &BTreeSet<Id>) -> Self {
        let mut schedule = Self { kernels: BTreeMap::new(), live: vec![false; nodes.len()] };
        let mut uses: Vec<Option<Use>> = vec![None; nodes.len()];
        for (id, node) in nodes.iter().enumerate().rev() {
            let forced = stored.contains(&id);
            let Some(mut usage) = uses[id].take().or(forced.then_some(Use::Many)) else { continue };
            schedule.live[id] = true;
            if forced || !schedule.can_inline(nodes, id, &usage) {
                schedule.kernels.insert(id, Fused::default());
                usage = Use::InStep { kernel: id, views: Vec::new(), per_row: false };
            }
            for (number, &operand) in node.operands.iter().enumerate() {
                let read = schedule.pass_on(nodes, upstream, id, number, &usage);
                let agreed = uses[operand].as_ref().is_none_or(|earlier| *earlier == read);
                uses[operand] = Some(if agreed { read } else { Use::Many });
            }
        }
        schedule
    }

    fn can_inline(&self, nodes: &[Node], id: Id, usage: &Use) -> bool {
        let node = &nodes[id];
        match (&node.form, usage) {
            (Form::Input | Form::Splat(_) | Form::Data(_) | Form::View(_), _) => true,
            (Form::Reduce(_), Use::InStep { kernel, per_row, .. }) => {
                let fused = &self.kernels[kernel];
                let joins = fused.rows == plain_rows(nodes, id) && fused.reductions.len() < MAX_REDUCTIONS;
                if *per_row { joins } else { fused.rows.is_none() && fused.reductions.is_empty() }
            }
            (Form::Reduce(_), _) => false,
            // Registers hold floats in full precision anyway.
            (Form::Map(Op::Cast), Use::Many) => {
                node.dtype == DType::F32 && nodes[node.operands[0]].dtype == DType::F16
            }
            _ => *usage != Use::Many,
        }
    }

    /// How a node that is read as `usage` reads one of its operands.
    fn pass_on(
        &mut self,
        nodes: &[Node],
        upstream: &[Option<Id>],
        id: Id,
        number: usize,
        usage: &Use,
    ) -> Use {
        let (node, operand) = (&nodes[id], nodes[id].operands[number]);
        let source = &nodes[operand];
        // Work that follows a reduction is best done in the kernel of that reduction.
        let partly = if upstream[operand].is_some() { Use::Many } else { Use::Once(id) };
        match (&node.form, usage) {
            (Form::Reduce(_), Use::InStep { kernel, views, per_row }) => {
                let fused = self.kernels.get_mut(kernel).expect("a kernel precedes what it takes in");
                fused.reductions.insert(0, id);
                (fused.spread, fused.views) = (*per_row, views.clone());
                let in_step = Use::InStep { kernel: *kernel, views: views.clone(), per_row: false };
                if *per_row { in_step } else { Use::Once(id) }
            }
            (_, Use::Many) => Use::Many,
            (Form::View(view), Use::InStep { kernel, views, per_row: false }) => {
                if views.len() < MAX_DEPTH && view.inverse(&source.shape, &node.shape).is_some() {
                    return Use::InStep {
                        kernel: *kernel,
                        views: [views, &[id][..]].concat(),
                        per_row: false,
                    };
                }
                let fused = self.kernels.get_mut(kernel).expect("a kernel precedes what it takes in");
                let rows = upstream[operand].and_then(|reduction| plain_rows(nodes, reduction));
                let free = fused.rows.is_none() && fused.reductions.is_empty();
                if spreads(view, source, node, rows.as_ref())
                    && (free || (fused.rows == rows && fused.views == *views))
                {
                    (fused.rows, fused.views) = (rows, views.clone());
                    return Use::InStep { kernel: *kernel, views: views.clone(), per_row: true };
                }
                if node.count() > source.count() { Use::Many } else { partly }
            }
            (Form::View(_), _) if node.count() > source.count() => Use::Many,
            (Form::View(_) | Form::Concat(_), _) => partly,
            (Form::Gather(_), _) if number == 0 => Use::Many,
            _ => usage.clone(),
        }
    }

    /// The nodes to store as well, so that no kernel reads too many buffers or computes too long a chain.
    fn cuts(&self, nodes: &[Node]) -> Vec<Id> {
        let mut cuts = Vec::new();
        let mut needs = vec![Needs::default(); nodes.len()];
        for (id, node) in nodes.iter().enumerate().filter(|&(id, _)| self.live[id]) {
            let mut own = Needs::of(node, &needs);
            while own.reads.len() > MAX_READS {
                let widest = node.operands.iter().copied().max_by_key(|&operand| needs[operand].reads.len());
                let Some(operand) = widest.filter(|&operand| needs[operand].reads.len() > 1) else { break };
                let mut cut = operand;
                while let Form::View(_) = nodes[cut].form {
                    cut = nodes[cut].operands[0];
                }
                cuts.push(cut);
                (needs[operand], needs[cut]) = (Needs::stored(cut), Needs::stored(cut));
                own = Needs::of(node, &needs);
            }
            // The factors of a product are far larger than anything in memory, so a cut waits for its sum.
            let modest = own.reads.iter().any(|&read| node.count() <= nodes[read].count());
            let stored = self.kernels.contains_key(&id);
            let deep = own.depth > if modest { MAX_DEPTH } else { 2 * MAX_DEPTH };
            let cut = !stored && (deep || own.parts > MAX_PARTS);
            cuts.extend(cut.then_some(id));
            let in_memory = stored || cut || matches!(node.form, Form::Input | Form::Data(_));
            needs[id] = if in_memory { Needs::stored(id) } else { own };
        }
        cuts
    }
}

/// What it takes to compute a node from memory.
#[derive(Clone, Default)]
struct Needs {
    reads: BTreeSet<Id>,
    depth: usize,
    parts: usize,
}

impl Needs {
    fn stored(id: Id) -> Self {
        Self { reads: [id].into(), depth: 0, parts: 1 }
    }

    fn of(node: &Node, needs: &[Needs]) -> Self {
        let operands = || node.operands.iter().map(|&operand| &needs[operand]);
        let reads = operands().flat_map(|operand| operand.reads.iter().copied()).collect();
        let depth = operands().map(|operand| operand.depth + 1).max().unwrap_or(0);
        let parts = operands().map(|operand| operand.parts);
        let parts = if let Form::Concat(_) = node.form { parts.sum() } else { parts.max().unwrap_or(1) };
        Self { reads, depth, parts }
    }
}

/// For each node, the latest reduction that it follows from element by element.
fn upstream_reductions(nodes: &[Node]) -> Vec<Option<Id>> {
    let mut upstream: Vec<Option<Id>> = Vec::with_capacity(nodes.len());
    for (id, node) in nodes.iter().enumerate() {
        let inherited = node.operands.iter().filter_map(|&operand| upstream[operand]).max();
        upstream.push(match &node.form {
            Form::Reduce(_) => Some(id),
            Form::Map(_) => inherited,
            Form::View(view) => view.inverse(&nodes[node.operands[0]].shape, &node.shape).and(inherited),
            _ => None,
        });
    }
    upstream
}

/// The rows of a reduction, if it is no product and they are short enough to share a kernel.
fn plain_rows(nodes: &[Node], id: Id) -> Option<Rows> {
    let (node, source) = (&nodes[id], &nodes[nodes[id].operands[0]]);
    let Form::Reduce(reduction) = &node.form else { return None };
    let short = source.count() / node.count() <= MAX_ROW;
    (reduction.tiling.is_none() && short).then(|| (source.shape.clone(), reduction.axes.clone()))
}

/// Whether a view repeats one value of `source` along each of `rows`.
fn spreads(view: &View, source: &Node, node: &Node, rows: Option<&Rows>) -> bool {
    let (View::Affine(view), Some((shape, axes))) = (view, rows) else { return false };
    let in_place = |(axis, &length): (usize, &usize)| match length == 1 || axes.contains(&axis) {
        true => source.shape[axis] == 1,
        false => source.shape[axis] == length && view.axes[axis] == crate::graph::Coordinate::of(axis),
    };
    node.shape == *shape
        && source.shape.len() == shape.len()
        && view.fill.is_none()
        && shape.iter().enumerate().all(in_place)
}
