//! Finds which activity wrote the bytes that each other one read.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Activity;

/// Pairs of a writer and a reader, as indices.
pub(super) fn dependencies(activities: &[Activity]) -> Vec<(usize, usize)> {
    let (mut writers, mut pairs) = (Writers::default(), Vec::new());
    for (index, activity) in activities.iter().enumerate() {
        let accesses = || activity.accesses.iter().filter(|(range, _)| !range.is_empty());
        let reads = accesses().filter(|(_, access)| access.reads());
        let mut sources: Vec<_> = reads.flat_map(|(range, _)| writers.of(range)).collect();
        sources.sort_unstable();
        sources.dedup();
        pairs.extend(sources.into_iter().map(|source| (source, index)));
        accesses().filter(|(_, access)| access.writes()).for_each(|(range, _)| writers.set(range, index));
    }
    pairs
}

/// The last writer of the bytes from each key to the next.
#[derive(Default)]
struct Writers(BTreeMap<u64, Option<usize>>);

impl Writers {
    fn at(&self, address: u64) -> Option<usize> {
        self.0.range(..=address).next_back().and_then(|(_, writer)| *writer)
    }

    fn of(&self, range: &Range<u64>) -> impl Iterator<Item = usize> {
        self.at(range.start).into_iter().chain(self.0.range(range.clone()).filter_map(|(_, writer)| *writer))
    }

    fn set(&mut self, range: &Range<u64>, writer: usize) {
        self.0.insert(range.end, self.at(range.end));
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.0.insert(range.start, Some(writer));
    }
}
