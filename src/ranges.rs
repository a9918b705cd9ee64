//! Sets of byte ranges.

use std::ops::Range;

/// Sorted ranges that neither overlap nor touch.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|known| known.end < range.start);
        let end = self.0.partition_point(|known| known.start <= range.end);
        if first == end {
            self.0.insert(first, range);
        } else {
            self.0[first] = range.start.min(self.0[first].start)..range.end.max(self.0[end - 1].end);
            self.0.drain(first + 1..end);
        }
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.meeting(range).next().is_some()
    }

    /// The end of the last of the set's ranges that `range` overlaps.
    pub(crate) fn end_of_overlap(&self, range: &Range<u64>) -> Option<u64> {
        self.meeting(range).last().map(|known| known.end)
    }

    /// The parts of `range` that are not in the set.
    pub(crate) fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let starts = [range.start].into_iter().chain(self.meeting(range).map(|known| known.end));
        let ends = self.meeting(range).map(|known| known.start).chain([range.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    fn meeting(&self, range: &Range<u64>) -> impl Iterator<Item = &Range<u64>> {
        let first = self.0.partition_point(|known| known.end <= range.start);
        self.0[first..].iter().take_while(|known| known.start < range.end)
    }
}

/// Whether two ranges share a byte.
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_bitmap() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut range = || {
            let start = random.u64(0..56);
            start..start + random.u64(0..8)
        };
        for _ in 0..500 {
            let (mut set, mut bits) = (Ranges::default(), [false; 64]);
            for _ in 0..10 {
                let (added, asked) = (range(), range());
                added.clone().for_each(|byte| bits[byte as usize] = true);
                set.insert(added);
                let missing: Vec<_> = asked.clone().filter(|&byte| !bits[byte as usize]).collect();
                assert_eq!(set.overlaps(&asked), missing.len() < asked.clone().count());
                assert_eq!(set.gaps(&asked).into_iter().flatten().collect::<Vec<_>>(), missing);
            }
        }
    }
}
