//! Maps a GPU's clock to the host's.

use std::time::{Duration, Instant};

use crate::{Device, Result};

const TRIES: usize = 8;
/// Two readings measure how the clocks drift only if they are this many times further apart than their error.
const DRIFT_BASELINE: u32 = 10_000;

/// The two clocks at one moment.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    ticks: u64,
    host: Instant,
    error: Duration,
}

impl Reading {
    /// A timestamp is taken between its submission and the end of its wait, so the quickest try says most.
    pub(super) fn take(device: &Device) -> Result<Self> {
        let stamps = device.buffer(8 * TRIES as u64)?;
        let mut tries = Vec::new();
        for offset in (0..stamps.size()).step_by(8) {
            let mut queue = device.queue().timestamp(&stamps.view(offset, 8)?).bind()?;
            device.synchronize()?;
            let before = Instant::now();
            queue.submit()?;
            device.synchronize()?;
            tries.push((before.elapsed() / 2, before, offset));
        }
        let (error, before, offset) = tries.into_iter().min().expect("there was a try");
        let mut ticks = [0; 8];
        stamps.read(offset, &mut ticks)?;
        Ok(Self { ticks: u64::from_le_bytes(ticks), host: before + error, error })
    }
}

pub(super) struct Clock {
    anchor: Reading,
    tick_seconds: f64,
    error: Duration,
}

impl Clock {
    pub(super) fn between(first: Reading, last: Reading, tick_ns: f64) -> Self {
        let (apart, error) = (last.host - first.host, first.error.max(last.error));
        if apart > error * DRIFT_BASELINE && last.ticks > first.ticks {
            let tick_seconds = apart.as_secs_f64() / (last.ticks - first.ticks) as f64;
            return Self { anchor: first, tick_seconds, error };
        }
        // Over a shorter time a crystal's 100 parts in a million add no more than the error again.
        let anchor = if first.error <= last.error { first } else { last };
        Self { anchor, tick_seconds: tick_ns / 1e9, error: anchor.error + apart / DRIFT_BASELINE }
    }

    pub(super) fn error(&self) -> Duration {
        self.error
    }

    /// The time from `origin` to when the GPU's clock showed `ticks`.
    pub(super) fn since(&self, origin: Instant, ticks: u64) -> Duration {
        let from_anchor = ticks.wrapping_sub(self.anchor.ticks).cast_signed() as f64 * self.tick_seconds;
        Duration::try_from_secs_f64((self.anchor.host - origin).as_secs_f64() + from_anchor)
            .unwrap_or_default()
    }
}
