//! Puts timestamps around one device's work as it starts.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Detail, Track};
use crate::backend::{Engine, Mark, Op, Placement, Region, Reuse, Submission};
use crate::link::{Link, State, Work};
use crate::{Access, Result};

/// A start and an end of 8 bytes each.
const PAIR: u64 = 16;
const PAIRS_PER_PAGE: usize = 4096;

/// Something that is timed.
pub(crate) struct Activity {
    /// Orders the activities of all devices.
    pub(super) number: u64,
    pub(super) name: Arc<str>,
    pub(super) track: Track,
    pub(super) accesses: Vec<(Range<u64>, Access)>,
}

impl Activity {
    fn new(name: &str, track: Track) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { number: NEXT.fetch_add(1, Ordering::Relaxed), name: name.into(), track, accesses: Vec::new() }
    }

    /// A copy. An end with no device is the host.
    pub(crate) fn copy(from: Option<(&Link, &[Region])>, to: Option<(&Link, &[Region])>) -> Self {
        let [source, target] = [from, to].map(|end| end.map_or("host", |(link, _)| &link.name));
        let mut activity = Self::new(&format!("{source} -> {target}"), Track::Copy);
        for (end, access) in [(from, Access::Read), (to, Access::Write)] {
            let regions = end.iter().flat_map(|(_, regions)| regions.iter());
            activity.accesses.extend(regions.map(|region| (region.addresses(), access)));
        }
        activity
    }

    fn of(op: &Op, link: &Link) -> Option<Self> {
        let mut activity = match op {
            Op::Exec(exec) => Self::new(exec.name(), Track::Compute),
            Op::Copy { .. } => Self::copy(Some((link, &[])), Some((link, &[]))),
            Op::Timestamp(_) | Op::Barrier | Op::MemoryBarrier => return None,
        };
        op.for_each_region(|region, access| activity.accesses.push((region.addresses(), access)));
        Some(activity)
    }
}

pub(crate) struct Tap {
    detail: Detail,
    activities: Vec<Activity>,
    /// Hold the pair of timestamps of each activity, in order.
    pages: Vec<Region>,
}

impl Tap {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, activities: Vec::new(), pages: Vec::new() }
    }

    /// Starts `work` in place of its own batch and after all other work, if the device is being profiled.
    pub(crate) fn start(link: &Arc<Link>, state: &mut State, work: &Work) -> Result<Option<Mark>> {
        let Some(tap) = &mut state.profiler else { return Ok(None) };
        let (flushes, invalidations) = (&work.flushes.active[..], &work.invalidations.active[..]);
        let flushed = (!flushes.is_empty()).then(|| Activity::copy(None, Some((link, flushes))));
        let ops = tap.instrument(link, &work.ops)?;
        // Launches that the host starts one by one would time the host.
        let reuse = if tap.detail == Detail::Submissions { Reuse::Often } else { Reuse::Once };
        let transfer = |state: &mut State, activity, flushes, invalidations| {
            Self::around(
                link,
                state,
                || activity,
                |state| {
                    let work = Submission { after: state.last, flushes, batch: None, invalidations };
                    link.start_now(state, work, Arc::new(()))
                },
            )
        };
        if let Some(activity) = flushed {
            transfer(state, activity, flushes, &[])?;
        }
        run(link, state, work.engine, reuse, ops)?;
        if !invalidations.is_empty() {
            transfer(state, Activity::copy(Some((link, invalidations)), None), &[], invalidations)?;
        }
        Ok(Some(state.last))
    }

    /// Runs a transfer, between two timestamps if the device is being profiled.
    pub(crate) fn around<T>(
        link: &Arc<Link>,
        state: &mut State,
        activity: impl FnOnce() -> Activity,
        transfer: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let Some(tap) = state.profiler.as_mut().filter(|tap| tap.detail == Detail::Commands) else {
            return transfer(state);
        };
        let [start, end] = tap.add(link, activity())?;
        run(link, state, Engine::Copy, Reuse::Once, vec![start])?;
        let result = transfer(state)?;
        run(link, state, Engine::Copy, Reuse::Once, vec![end])?;
        Ok(result)
    }

    fn instrument(&mut self, link: &Arc<Link>, ops: &[Op]) -> Result<Vec<Op>> {
        if self.detail == Detail::Submissions && !ops.is_empty() {
            let [start, end] = self.add(link, Activity::new("submission", Track::Compute))?;
            return Ok([start].into_iter().chain(ops.iter().cloned()).chain([end]).collect());
        }
        let mut timed = Vec::new();
        for op in ops.iter().filter(|op| !matches!(op, Op::Barrier)) {
            match Activity::of(op, link) {
                Some(activity) => {
                    let [start, end] = self.add(link, activity)?;
                    timed.extend([start, op.clone(), end, Op::Barrier]);
                }
                None => timed.extend([op.clone(), Op::Barrier]),
            }
        }
        Ok(timed)
    }

    /// Notes an activity, and gives the timestamps for its start and its end.
    fn add(&mut self, link: &Arc<Link>, activity: Activity) -> Result<[Op; 2]> {
        let (page, pair) = (self.activities.len() / PAIRS_PER_PAGE, self.activities.len() % PAIRS_PER_PAGE);
        if page == self.pages.len() {
            let size = PAIR * PAIRS_PER_PAGE as u64;
            let handle = link.call(|backend| backend.allocate(size, Placement::Device))?;
            self.pages.push(Region::whole(handle, size, Placement::Device, Arc::downgrade(link), None));
        }
        self.activities.push(activity);
        let stamp = |offset| self.pages[page].view(pair as u64 * PAIR + offset, 8).map(Op::Timestamp);
        Ok([stamp(0)?, stamp(8)?])
    }

    /// The activities that ran, each with the ticks of its start and its end.
    pub(super) fn collect(self, link: &Arc<Link>) -> Result<Vec<(Activity, [u64; 2])>> {
        let mut ticks = vec![[0u64; 2]; self.activities.len()];
        for (page, ticks) in self.pages.iter().zip(ticks.chunks_mut(PAIRS_PER_PAGE)) {
            let bytes = zerocopy::IntoBytes::as_mut_bytes(ticks);
            link.read(&page.view(0, bytes.len() as u64)?, bytes)?;
        }
        Ok(self.activities.into_iter().zip(ticks).filter(|(_, [_, end])| *end != 0).collect())
    }
}

/// Runs ops after all of the device's other work.
fn run(link: &Link, state: &mut State, engine: Engine, reuse: Reuse, ops: Vec<Op>) -> Result<()> {
    if !ops.is_empty() {
        let mut batch = link.call(|backend| backend.encode(engine, reuse, &ops))?;
        let work =
            Submission { after: state.last, flushes: &[], batch: Some(&mut batch), invalidations: &[] };
        let mark = link.start_now(state, work, Arc::new(()))?;
        link.track(state, mark, Arc::new((batch, ops)));
    }
    Ok(())
}
