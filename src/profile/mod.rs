//! Times what GPUs do, on the host's clock.

mod chrome;
mod clock;
mod flow;
mod tap;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clock::{Clock, Reading};
pub(crate) use tap::{Activity, Tap};

use crate::error::require;
use crate::{Device, Error, Result};

/// How finely a [`Profiler`] looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Each launch, copy and transfer. They run one at a time, with a timestamp on either side.
    Commands,
    /// The launches and copies of each submission together, as they run with no profiler.
    Submissions,
}

/// Times all the work that some devices start while it lives, replays and bound queues included.
///
/// It encodes that work anew with timestamps in it, so a device that is not being profiled pays nothing.
pub struct Profiler {
    origin: Instant,
    devices: Vec<(Device, Reading)>,
}

/// What a [`Profiler`] saw.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Profile {
    /// The moment from which events' times count.
    pub origin: Instant,
    /// The devices' names, in the order in which they were given.
    pub devices: Vec<String>,
    /// For each device, the most by which its events may be early or late on the host's clock.
    pub clock_errors: Vec<Duration>,
    /// In the order in which the host issued them.
    pub events: Vec<Event>,
    /// Pairs of indices into `events`, of which the second read what the first wrote.
    pub dependencies: Vec<(usize, usize)>,
}

/// One launch, copy, transfer or submission.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// A launch's label or else its kernel's name, or the ends of a copy, as in `host -> kgsl`.
    pub name: Arc<str>,
    /// An index into [`Profile::devices`].
    pub device: usize,
    /// What kind of work it is.
    pub track: Track,
    /// When it began, after [`Profile::origin`].
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

/// The kinds of work that a trace shows side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Track {
    /// Launches, and whole submissions.
    Compute,
    /// Copies, and transfers to and from the host.
    Copy,
}

impl Profiler {
    /// Starts to profile `devices`, once their running work has finished.
    pub fn start(devices: &[&Device], detail: Detail) -> Result<Self> {
        let mut profiler = Self { origin: Instant::now(), devices: Vec::new() };
        for &device in devices {
            let (name, link) = (device.name(), device.link());
            if link.info.tick_ns.is_none() {
                return Err(Error::Unsupported(format!(
                    "{name} has no timestamps, so it cannot be profiled"
                )));
            }
            let reading = Reading::take(device)?;
            let tap = &mut link.state.lock().profiler;
            require!(tap.is_none(), "{name} is already being profiled");
            *tap = Some(Box::new(Tap::new(detail)));
            profiler.devices.push((device.clone(), reading));
        }
        Ok(profiler)
    }

    /// Waits for the devices, and gives what they did.
    pub fn finish(self) -> Result<Profile> {
        self.devices.iter().try_for_each(|(device, _)| device.synchronize())?;
        let (mut timed, mut clock_errors) = (Vec::new(), Vec::new());
        for (index, (device, first)) in self.devices.iter().enumerate() {
            let tap = device.link().state.lock().profiler.take().expect("only this profiler takes its tap");
            let clock = Clock::between(*first, Reading::take(device)?, device.info().tick_ns.unwrap_or(1.0));
            clock_errors.push(clock.error());
            for (activity, ticks) in tap.collect(device.link())? {
                let [start, end] = ticks.map(|ticks| clock.since(self.origin, ticks));
                let (name, track, duration) =
                    (activity.name.clone(), activity.track, end.saturating_sub(start));
                timed.push((activity, Event { name, device: index, track, start, duration }));
            }
        }
        timed.sort_by_key(|(activity, _)| activity.number);
        let (activities, events): (Vec<_>, Vec<_>) = timed.into_iter().unzip();
        Ok(Profile {
            origin: self.origin,
            devices: self.devices.iter().map(|(device, _)| device.name().into()).collect(),
            clock_errors,
            events,
            dependencies: flow::dependencies(&activities),
        })
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        for (device, _) in &self.devices {
            device.link().state.lock().profiler = None;
        }
    }
}

impl Profile {
    /// The total time under each name on a track, longest first.
    pub fn totals(&self, track: Track) -> Vec<(Arc<str>, Duration)> {
        let mut totals = HashMap::<_, Duration>::new();
        for event in self.events.iter().filter(|event| event.track == track) {
            *totals.entry(event.name.clone()).or_default() += event.duration;
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|(name, total)| (Reverse(*total), name.clone()));
        totals
    }
}
