//! Finds dispatches that a GPU may overlap although one depends on the other.
//!
//! The emulators run one dispatch at a time, so a missing barrier never shows in their results.

use std::collections::HashMap;

use super::footprint::PageUse;
use super::{Access, Footprint};

/// Two dispatches with no barrier between them touched the same byte, and at least one wrote it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "missing barrier: the {} of {address:#x} by the kernel at {:#x} may overlap its {} by the earlier kernel at {:#x}",
    later.1, later.0, earlier.1, earlier.0
)]
pub struct Hazard {
    /// One such byte.
    pub address: u64,
    /// The entry address of the earlier kernel, and what it did.
    pub earlier: (u64, Access),
    /// The entry address of the later kernel, and what it did.
    pub later: (u64, Access),
}

/// The footprints of the dispatches since the last barrier.
#[derive(Debug, Default)]
pub struct Hazards {
    pages: HashMap<u64, History>,
    /// It joins `pages` only when another follows, since a barrier usually comes first.
    latest: Option<(u64, Footprint)>,
}

#[derive(Debug, Default)]
struct History {
    /// The union of `by_kernel`, so that a check takes the same time however many came before.
    all: PageUse,
    by_kernel: HashMap<u64, PageUse>,
}

impl Hazards {
    /// Notes that every dispatch so far has finished.
    pub fn barrier(&mut self) {
        self.pages.clear();
        self.latest = None;
    }

    /// Checks a dispatch of the kernel at `entry` against those since the last barrier, and adds it to them.
    pub fn dispatch(&mut self, entry: u64, footprint: &Footprint) -> Result<(), Hazard> {
        if let Some((entry, footprint)) = self.latest.replace((entry, footprint.clone())) {
            self.remember(entry, &footprint);
        }
        for (page, used) in &footprint.pages {
            if let Some(history) =
                self.pages.get(page).filter(|history| conflict(&history.all, used).is_some())
            {
                let hazards = history.by_kernel.iter().filter_map(|(&other, theirs)| {
                    let (offset, earlier, later) = conflict(theirs, used)?;
                    Some(Hazard {
                        address: page + offset as u64,
                        earlier: (other, earlier),
                        later: (entry, later),
                    })
                });
                hazards.min_by_key(|hazard| (hazard.address, hazard.earlier.0)).map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    fn remember(&mut self, entry: u64, footprint: &Footprint) {
        for (page, used) in &footprint.pages {
            let history = self.pages.entry(*page).or_default();
            for known in [&mut history.all, history.by_kernel.entry(entry).or_default()] {
                known.read.add(&used.read);
                known.written.add(&used.written);
            }
        }
    }
}

fn conflict(earlier: &PageUse, later: &PageUse) -> Option<(usize, Access, Access)> {
    [
        (earlier.written.first_shared(&later.read), Access::Write, Access::Read),
        (earlier.written.first_shared(&later.written), Access::Write, Access::Write),
        (earlier.read.first_shared(&later.written), Access::Read, Access::Write),
    ]
    .into_iter()
    .find_map(|(offset, earlier, later)| Some((offset?, earlier, later)))
}
