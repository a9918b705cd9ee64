//! Follows and limits a long load.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result};

pub(super) type Interrupt = Arc<dyn Fn() -> bool + Send + Sync>;

/// Gives [`crate::Replay::load`] a deadline, a progress report and a way to stop. Clones share the last.
#[derive(Clone, Default)]
pub struct Watch {
    limit: Option<(Instant, Duration)>,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    cancelled: Arc<AtomicBool>,
    pub(super) interrupt: Option<Interrupt>,
}

impl Watch {
    /// Makes a load fail with [`Error::Timeout`] once `limit` has passed, counted from now.
    #[must_use]
    pub fn within(self, limit: Duration) -> Self {
        Self { limit: Some((Instant::now(), limit)), ..self }
    }

    /// Calls `progress` every few megabytes, with the bytes that are loaded and with their total.
    #[must_use]
    pub fn reporting(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Asks `interrupted` at each step of a load, and ten times a second while the loaded replay waits for a
    /// frame. If it says so, that call fails with [`Error::Cancelled`]. This is how to honour Ctrl-C.
    #[must_use]
    pub fn asking(self, interrupted: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { interrupt: Some(Arc::new(interrupted)), ..self }
    }

    /// The same watch, but with a cancellation of its own.
    #[must_use]
    pub fn apart(&self) -> Self {
        Self { cancelled: Arc::default(), ..self.clone() }
    }

    /// Makes a load fail with [`Error::Cancelled`] at its next step. Any thread may call it.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub(super) fn step(&self, done: u64, total: u64) -> Result<()> {
        if let Some(progress) = &self.progress {
            progress(done, total);
        }
        self.check(format_args!("a recording to load; {done} of {total} bytes had"))
    }

    /// Fails if it was cancelled or its deadline has passed. `what` is the work that it watches.
    pub fn check(&self, what: impl Display) -> Result<()> {
        match self.limit {
            _ if self.cancelled.load(Ordering::Relaxed) => Err(Error::Cancelled),
            _ if self.interrupt.as_ref().is_some_and(|interrupted| interrupted()) => Err(Error::Cancelled),
            Some((start, after)) if start.elapsed() > after => {
                Err(Error::Timeout { what: what.to_string(), after })
            }
            _ => Ok(()),
        }
    }
}
