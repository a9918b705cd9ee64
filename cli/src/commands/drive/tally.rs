//! What `hcq drive` counts, and how it shows that.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use hcq::Telemetry;
use hcq_model::camera::Answer;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::report::{milliseconds, percentile};

/// The percentiles are of this many of the last frames, which is an hour's.
const REMEMBERED: usize = 72_000;
const REDRAW: Duration = Duration::from_millis(500);

#[derive(Default, Serialize)]
pub struct Summary {
    pub frames: u64,
    fallback_frames: u64,
    dropped: u64,
    hz: f64,
    frame_ms: f64,
    frame_ms_p99: f64,
    frame_ms_max: f64,
    /// Why the small model last answered.
    fallback_reason: Option<String>,
    pub telemetry: Option<Telemetry>,
}

pub struct Tally {
    pub summary: Summary,
    times: VecDeque<Duration>,
    last_id: Option<u32>,
    start: Instant,
    line: ProgressBar,
    drawn: Instant,
}

impl Tally {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let line = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let (summary, times, now) = (Summary::default(), VecDeque::with_capacity(REMEMBERED), Instant::now());
        Self { summary, times, last_id: None, start: now, line, drawn: now }
    }

    pub fn add(&mut self, id: u32, answer: &Answer<'_>, time: Duration) {
        let summary = &mut self.summary;
        match self.last_id.replace(id) {
            // A server that restarts counts from the beginning again.
            Some(last) => summary.dropped += u64::from(id.saturating_sub(last).saturating_sub(1)),
            None => self.start = Instant::now(),
        }
        summary.hz = summary.frames as f64 / self.start.elapsed().as_secs_f64().max(1e-9);
        summary.frames += 1;
        if let Some(reason) = answer.fallback {
            summary.fallback_frames += 1;
            summary.fallback_reason = Some(reason.to_string());
        }
        if self.times.len() == REMEMBERED {
            self.times.pop_front();
        }
        self.times.push_back(time);
        if !self.line.is_hidden() && self.drawn.elapsed() > REDRAW {
            let (Summary { frames, hz, dropped, .. }, latency) = (&*summary, milliseconds(time));
            let reason = answer.fallback.map_or(String::new(), |reason| format!("; {reason}"));
            self.line.set_message(format!(
                "frame {frames}: {hz:.1} Hz, {latency:.2} ms, {dropped} dropped{reason}"
            ));
            self.drawn = Instant::now();
        }
    }

    pub fn finish(mut self) -> Summary {
        let [frame_ms, frame_ms_p99, frame_ms_max] =
            [50, 99, 100].map(|percent| percentile(self.times.make_contiguous(), percent));
        Summary { frame_ms, frame_ms_p99, frame_ms_max, ..self.summary }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { frames, fallback_frames, dropped, hz, frame_ms, frame_ms_p99, frame_ms_max, .. } = self;
        writeln!(out, "{frames} frames at {hz:.1} Hz, {dropped} dropped")?;
        writeln!(
            out,
            "latency {frame_ms:.3} ms (99th percentile {frame_ms_p99:.3} ms, worst {frame_ms_max:.3} ms)"
        )?;
        if let Some(reason) = &self.fallback_reason {
            writeln!(out, "{fallback_frames} from the fall-back, the last because {reason}")?;
        }
        if let Some(Telemetry {
            hotspot_celsius: Some(heat),
            watts: Some(watts),
            load_percent: Some(load),
            ..
        }) = self.telemetry
        {
            writeln!(out, "Radeon at {heat} C, {watts} W and {load}% load")?;
        }
        Ok(())
    }
}
