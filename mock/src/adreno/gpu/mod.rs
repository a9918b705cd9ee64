//! The GPU: a thread that takes submissions from the ring and runs their packets.

mod cache;
mod compute;
mod processor;
mod registers;

use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use self::cache::Cache;
use self::processor::Processor;
use super::kernel::{Ending, Kernel};
use super::rules;
use crate::{Complaint, Rule};

/// Why a submission did not reach its end.
enum Stop {
    /// It broke a rule. One that is tolerated still ends it, unless [`Kernel::insist`] made the check.
    Broke(Complaint),
    /// It ran for too long, or nobody wants it any more.
    Hung,
}

impl From<Complaint> for Stop {
    fn from(complaint: Complaint) -> Self {
        Self::Broke(complaint)
    }
}

impl Kernel {
    /// Checks a rule that the GPU can carry on without, if it is tolerated.
    fn insist(&self, rule: Rule, holds: bool, detail: impl FnOnce() -> String) -> Result<(), Complaint> {
        if holds {
            return Ok(());
        }
        let complaint = rule.broken(detail());
        let complaints = &mut self.lock().complaints;
        complaints.record(complaint.clone());
        let tolerated = complaints.tolerated().iter().any(|breach| breach.first.rule == rule);
        if tolerated { Ok(()) } else { Err(complaint) }
    }
}

/// Runs submissions until the descriptor is closed.
pub fn run(kernel: &Kernel) {
    let (powered_on, mut cache, mut last_context) = (Instant::now(), Cache::new(kernel), None);
    while let Some(submission) = kernel.next_submission() {
        if kernel.faults.lose == Some(submission.number) {
            kernel.retire(&submission, Ending::Innocent);
            continue;
        }
        // The kernel invalidates the cache only when it switches contexts.
        if last_context.replace(submission.context) != Some(submission.context) {
            cache = Cache::new(kernel);
        }
        let processor = Processor::new(kernel, &submission, &mut cache, powered_on);
        // A fault of the mock's own must not leave the host waiting either.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| processor.run()))
            .unwrap_or_else(|_| Err(rules::UNSUPPORTED.broken("the mock itself panicked").into()));
        let ending = if outcome.is_ok() { Ending::Finished } else { Ending::Guilty };
        if let Err(stop) = outcome {
            last_context = None;
            if let Stop::Broke(complaint) = stop {
                kernel.lock().complaints.record(complaint);
            }
        }
        kernel.retire(&submission, ending);
    }
}
