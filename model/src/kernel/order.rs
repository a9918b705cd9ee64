//! Puts kernels that do not depend on each other side by side, so that no barrier stands between them.

use std::collections::HashMap;

use crate::graph::Id;

/// The most kernels of a phase, and how many phases a kernel moves up at most.
const WIDTH: usize = 8;
const REACH: usize = 256;

/// A kernel, in an order in which it can run.
pub struct Task {
    pub writes: Id,
    pub reads: Vec<Id>,
    /// Whether its result is too large to keep for longer than it must be.
    pub stays: bool,
    /// Whether it overwrites a state. Those come last, after all that read one.
    pub is_update: bool,
}

/// The phase of each.
pub fn phases(tasks: impl IntoIterator<Item = Task>) -> Vec<usize> {
    let (mut ready, mut widths) = (HashMap::new(), Vec::new());
    let mut updates = None;
    let place = |Task { writes, reads, stays, is_update }| {
        let floor = match is_update {
            true => *updates.get_or_insert(widths.len()),
            false => widths.len().saturating_sub(if stays { 1 } else { REACH }),
        };
        let earliest = reads.iter().filter_map(|id| ready.get(id).copied()).fold(floor, usize::max);
        let phase = (earliest..)
            .find(|&phase| widths.get(phase).is_none_or(|&width| width < WIDTH))
            .expect("the end is free");
        widths.resize(widths.len().max(phase + 1), 0);
        widths[phase] += 1;
        ready.insert(writes, phase + 1);
        phase
    };
    tasks.into_iter().map(place).collect()
}
