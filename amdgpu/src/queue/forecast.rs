//! Guesses a ring's next submissions, so that one transfer can carry the packets of several frames.
//!
//! From one steady frame to the next but one, each word rises by a fixed amount: counters by a few, and most
//! by nothing. (Neighbours differ more, since uploads take turns between the halves of the staging memory.)
//! A guess lies beyond the write pointer, and runs only if it proves equal to what is then submitted.

/// Longer submissions are not worth guessing: their bytes cost more than their transfers.
const LONGEST: usize = 128;
/// How many submissions are written ahead. The frame that carries them takes as much longer as they save.
const REACH: usize = 7;
/// How many guesses in a row must have been right.
const PROOF: usize = 2;

pub(super) struct Forecast {
    /// The last submissions, oldest first.
    recent: [Vec<u32>; 4],
    right_in_a_row: usize,
    /// The guesses that were written, and how many of their words have been submitted since.
    written: Vec<u32>,
    used: usize,
}

impl Forecast {
    pub fn new() -> Self {
        let recent = std::array::from_fn(|_| Vec::with_capacity(LONGEST));
        Self { recent, right_in_a_row: 0, written: Vec::with_capacity(REACH * LONGEST), used: 0 }
    }

    /// Notes a submission, and says whether the ring holds its words already.
    pub fn observe(&mut self, words: &[u32]) -> bool {
        let is_written = self.written[self.used..].starts_with(words);
        self.used = if is_written { self.used + words.len() } else { self.written.len() };
        let is_right = is_written || guess(&self.recent, 0).eq(words.iter().copied());
        self.right_in_a_row = if is_right { self.right_in_a_row + 1 } else { 0 };
        self.recent.rotate_left(1);
        self.recent[3].clear();
        self.recent[3].extend(if words.len() <= LONGEST { words } else { &[] });
        is_written
    }

    /// At most `room` words, which the caller must write behind the last submission.
    pub fn write_ahead(&mut self, room: usize) -> &[u32] {
        self.written.clear();
        self.used = 0;
        if self.right_in_a_row >= PROOF {
            (0..REACH).for_each(|distance| self.written.extend(guess(&self.recent, distance)));
            self.written.truncate(room);
        }
        &self.written
    }
}

/// The submission that follows the next one by `distance`.
fn guess(recent: &[Vec<u32>; 4], distance: usize) -> impl Iterator<Item = u32> {
    let (older, newer, steps) = (&recent[distance % 2], &recent[2 + distance % 2], distance as u32 / 2 + 1);
    older
        .iter()
        .zip(newer)
        .map(move |(&old, &new)| new.wrapping_add(new.wrapping_sub(old).wrapping_mul(steps)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `submissions` have to be written, given a ring that never fills.
    fn writes(submissions: impl Iterator<Item = Vec<u32>>) -> usize {
        let (mut forecast, mut ring, mut position, mut writes) = (Forecast::new(), Vec::<u32>::new(), 0, 0);
        for words in submissions {
            if !forecast.observe(&words) {
                ring.truncate(position);
                ring.extend(words.iter().chain(forecast.write_ahead(usize::MAX)));
                writes += 1;
            }
            assert_eq!(ring[position..][..words.len()], words);
            position += words.len();
        }
        writes
    }

    #[test]
    fn steady_frames_share_their_writes() {
        let frame = |index: u32| vec![7, (u32::MAX - 99).wrapping_add(3 * index), index % 2 * 0x4_0000];
        assert_eq!(writes((0..85).map(frame)), 5 + 80 / (REACH + 1));
    }

    #[test]
    fn a_wrong_guess_is_written_over() {
        let frame = |index: u32| vec![index / 10 * 1000 + index; 2 + index as usize / 25];
        assert!((20..100).contains(&writes((0..100).map(frame))));
    }
}
