//! When a mock GPU runs: at once, or, with `late=SEED`, as late as the rules allow.
//!
//! The late schedule holds work back until the host waits for it, and then runs only as much as the wait
//! needs. The seed decides everything that the rules leave open, so a failure can be repeated.

use crate::options::{OptionError, Options};

/// The seeded choices of the late schedule.
pub(crate) struct Late(fastrand::Rng);

impl Late {
    /// Takes the option `late=SEED`. Without it, a GPU runs at once.
    pub(crate) fn from_options(options: &mut Options<'_>) -> Result<Option<Self>, OptionError> {
        Ok(options.number("late")?.map(|seed| Self(fastrand::Rng::with_seed(seed))))
    }

    /// Picks one of `count` things that may come next.
    pub(crate) fn pick(&mut self, count: usize) -> usize {
        self.0.usize(..count)
    }
}
