//! Places buffers in arenas so that those which are never live together share memory.
//!
//! The largest go first, each at the lowest address that is free for its whole life. A segment tree over time
//! finds what is in the way, so long recordings take little more than linear time.

use std::cmp::Reverse;
use std::ops::Range;

use crate::ranges::Ranges;

/// A buffer to place, and the commands during which it is live.
pub(super) struct Item {
    pub(super) size: u64,
    pub(super) life: Range<usize>,
}

pub(super) struct Packing {
    /// The size of each arena.
    pub(super) arenas: Vec<u64>,
    /// The arena and the offset of each item.
    pub(super) places: Vec<(usize, u64)>,
}

/// The addresses in use during a node's stretch of time.
#[derive(Clone, Default)]
struct Node {
    throughout: Ranges,
    at_times: Ranges,
}

/// Arenas have at most `limit` bytes, or as many as the largest item. Items start at multiples of `alignment`.
pub(super) fn pack(items: &[Item], limit: u64, alignment: u64) -> Packing {
    let padded = |item: &Item| item.size.next_multiple_of(alignment);
    let limit = items.iter().map(padded).fold(limit.max(alignment) / alignment * alignment, u64::max);
    let time = 0..items.iter().map(|item| item.life.end).max().unwrap_or(0).next_power_of_two();
    let mut tree = vec![Node::default(); 2 * time.end];
    let mut packing = Packing { arenas: Vec::new(), places: vec![(0, 0); items.len()] };

    let mut order: Vec<_> = (0..items.len()).collect();
    order.sort_by_key(|&index| Reverse(padded(&items[index])));
    for index in order {
        let (item, mut nodes) = (&items[index], Vec::new());
        descend(1, time.clone(), &item.life, &mut nodes);
        let obstacles = nodes.iter().map(|&(node, covered)| match covered {
            true => &tree[node].at_times,
            false => &tree[node].throughout,
        });
        let start = first_fit(obstacles, padded(item), limit);
        for (node, covered) in nodes {
            tree[node].at_times.insert(start..start + padded(item));
            if covered {
                tree[node].throughout.insert(start..start + padded(item));
            }
        }
        let (arena, offset) = ((start / limit) as usize, start % limit);
        packing.arenas.resize(packing.arenas.len().max(arena + 1), 0);
        packing.arenas[arena] = packing.arenas[arena].max(offset + item.size);
        packing.places[index] = (arena, offset);
    }
    packing
}

/// Lists the nodes that `life` meets, down to those that it covers, and says which of the two each is.
fn descend(node: usize, time: Range<usize>, life: &Range<usize>, found: &mut Vec<(usize, bool)>) {
    if life.start < time.end && time.start < life.end {
        let covered = life.start <= time.start && time.end <= life.end;
        found.push((node, covered));
        if !covered {
            let middle = time.start.midpoint(time.end);
            descend(2 * node, time.start..middle, life, found);
            descend(2 * node + 1, middle..time.end, life, found);
        }
    }
}

/// The lowest free address from which `size` bytes do not cross a multiple of `limit`.
fn first_fit<'a>(obstacles: impl Iterator<Item = &'a Ranges> + Clone, size: u64, limit: u64) -> u64 {
    let mut start = 0;
    loop {
        if start % limit + size > limit {
            start = start.next_multiple_of(limit);
        }
        match obstacles.clone().filter_map(|used| used.end_of_overlap(&(start..start + size))).max() {
            Some(end) => start = end,
            None => return start,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ALIGNMENT;
    use crate::ranges::overlap;

    #[test]
    fn buffers_that_live_together_never_share_a_byte() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let item = |_| {
                let start = random.usize(0..40);
                Item { size: random.u64(0..3000), life: start..start + random.usize(1..12) }
            };
            let items: Vec<_> = (0..50).map(item).collect();
            let Packing { arenas, places } = pack(&items, 8192, ALIGNMENT);
            assert!(arenas.iter().all(|&size| size <= 8192));
            for (index, (a, &(arena, offset))) in items.iter().zip(&places).enumerate() {
                assert!(offset.is_multiple_of(ALIGNMENT) && offset + a.size <= arenas[arena]);
                for (b, &(other_arena, other)) in items.iter().zip(&places).take(index) {
                    let together = a.life.start < b.life.end && b.life.start < a.life.end;
                    let share =
                        arena == other_arena && overlap(&(offset..offset + a.size), &(other..other + b.size));
                    assert!(!(together && share));
                }
            }
        }
    }

    #[test]
    fn a_chain_needs_room_for_two_links() {
        let items: Vec<_> = (0..20_000).map(|step| Item { size: 1024, life: step..step + 2 }).collect();
        assert_eq!(pack(&items, 1 << 30, ALIGNMENT).arenas, [2048]);
    }
}
