//! The big model, on a thread of its own, so that nothing its GPU does can hold up a frame.

use std::fmt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hcq::{Device, Recording, Telemetry, Watch};

use super::history::FRAME_SKIP;
use super::station::{Station, Step, Warped};
use super::survey::Slices;
use super::{Controls, Form, require};
use crate::{Error, Options, Result};

/// openpilot's limit on one run of the driving model.
const FRAME_LIMIT: Duration = Duration::from_millis(60);
const TELEMETRY_FRAMES: u64 = 100;
const TELEMETRY_LIMIT: Duration = Duration::from_millis(10);
/// How long dropping waits for the GPU to shut down.
const CLOSING: Duration = Duration::from_secs(2);

type Open = dyn Fn(&Watch) -> Result<(Device, Vec<Recording>)> + Send + Sync;

/// A better model on a second GPU, which may fail.
#[derive(Clone)]
pub struct BigModel {
    /// Opens the GPU, and gives the model's parts. It is called on the model's thread, for each try.
    pub open: Arc<Open>,
    /// The time for opening, loading and warming up. The default is 60 s.
    pub load_limit: Duration,
    /// The time for a frame. The default is 60 ms, or on a mock 20 times its first frame and at least a second.
    pub frame_limit: Option<Duration>,
    /// How soon after a failure it is tried again. By default only [`super::Runner::retry`] does that.
    pub retry_after: Option<Duration>,
}

impl BigModel {
    /// A model's file, or those of a vision model and its policy, on the device of this name.
    pub fn new(device: &str, files: Vec<PathBuf>, options: Options) -> Self {
        let name = device.to_owned();
        Self::opened_by(move |watch| {
            let (device, options) =
                (Device::open(&name)?, Options { watch: watch.clone(), ..options.clone() });
            let parts = files
                .iter()
                .map(|file| crate::recording_for(&device, file, &options))
                .collect::<Result<_>>()?;
            Ok((device, parts))
        })
    }

    /// With the default limits.
    pub fn opened_by(
        open: impl Fn(&Watch) -> Result<(Device, Vec<Recording>)> + Send + Sync + 'static,
    ) -> Self {
        Self {
            open: Arc::new(open),
            load_limit: Duration::from_secs(60),
            frame_limit: None,
            retry_after: None,
        }
    }
}

/// Why the small model answered in place of the big one.
#[derive(Clone, Debug)]
pub enum Fallback {
    /// The big one is loading, or gathering its first frames of history.
    Loading,
    /// It failed, missed a deadline, or gave an output that is not finite.
    Failed(Error),
}

impl fmt::Display for Fallback {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loading => write!(out, "the big model is loading"),
            Self::Failed(error) => write!(out, "the big model failed: {error}"),
        }
    }
}

/// It goes back and forth between the threads, so a frame allocates nothing.
#[derive(Default)]
pub(super) struct Job {
    frame: u64,
    controls: Controls,
    warped: Vec<u8>,
    /// The frames that only go into the history, before the first answer.
    priming: u64,
    limit: Duration,
    pub(super) values: Vec<f32>,
    pub(super) slices: Slices,
}

pub(super) struct Standby {
    model: BigModel,
    form: Form,
    worker: Worker,
    /// Here while the model is ready and idle.
    pub(super) job: Option<Box<Job>>,
    pub(super) fallback: Fallback,
    /// When it began to load, or failed.
    since: Instant,
    has_served: bool,
    telemetry: Arc<Mutex<Option<Telemetry>>>,
}

struct Worker {
    /// Dropping it ends the thread.
    jobs: Option<SyncSender<Box<Job>>>,
    /// It is disconnected once the thread has closed its device.
    replies: Receiver<Result<Box<Job>>>,
    watch: Watch,
}

impl Worker {
    fn ended() -> Self {
        Self { jobs: None, replies: sync_channel(0).1, watch: Watch::default() }
    }

    fn stop(&mut self) {
        self.watch.cancel();
        self.jobs = None;
    }

    fn await_end(&self, limit: Duration) {
        while self.replies.recv_timeout(limit).is_ok() {}
    }
}

impl Standby {
    pub(super) fn new(model: BigModel, form: Form) -> Self {
        let (worker, fallback, since) = (Worker::ended(), Fallback::Loading, Instant::now());
        let mut standby = Self {
            model,
            form,
            worker,
            job: None,
            fallback,
            since,
            has_served: false,
            telemetry: Arc::default(),
        };
        standby.start();
        standby
    }

    fn start(&mut self) {
        let ((jobs, their_jobs), (their_replies, replies)) = (sync_channel(1), sync_channel(2));
        let watch = Watch::default().within(self.model.load_limit);
        let earlier =
            std::mem::replace(&mut self.worker, Worker { jobs: Some(jobs), replies, watch: watch.clone() });
        let (model, form, telemetry) = (self.model.clone(), self.form, self.telemetry.clone());
        let work = move || {
            // It may still hold the GPU.
            earlier.await_end(model.load_limit);
            let mut server = Server { jobs: their_jobs, replies: their_replies, telemetry, device: None };
            if let Err(error) = server.serve(&model, form, &watch) {
                _ = server.replies.send(Err(error));
            }
        };
        (self.fallback, self.since, self.has_served) = (Fallback::Loading, Instant::now(), false);
        if let Err(cause) = thread::Builder::new().name("big model".into()).spawn(work) {
            self.fail(Error::Invalid(format!("cannot start a thread: {cause}")));
        }
    }

    pub(super) fn retry(&mut self) {
        if let Fallback::Failed(_) = self.fallback {
            self.start();
        }
    }

    fn fail(&mut self, error: Error) {
        log::warn!("falling back to the small model: {error}");
        self.worker.stop();
        (self.job, self.fallback, self.since) = (None, Fallback::Failed(error), Instant::now());
    }

    /// Says whether the model is ready, after waiting up to `patience` for it to load.
    pub(super) fn poll(&mut self, patience: Duration) -> bool {
        if self.model.retry_after.is_some_and(|after| self.since.elapsed() >= after) {
            self.retry();
        }
        if self.job.is_none() && matches!(self.fallback, Fallback::Loading) {
            let left = self.model.load_limit.saturating_sub(self.since.elapsed());
            if !self.receive(patience.min(left)) && left <= patience {
                self.fail(
                    hcq::Error::Timeout {
                        what: "the big model to load".into(),
                        after: self.model.load_limit,
                    }
                    .into(),
                );
            }
        }
        self.job.is_some()
    }

    /// Says whether there was a reply in time.
    fn receive(&mut self, limit: Duration) -> bool {
        match self.worker.replies.recv_timeout(limit) {
            Ok(Ok(job)) => self.job = Some(job),
            Ok(Err(error)) => self.fail(error),
            Err(RecvTimeoutError::Disconnected) => self.fail(hcq::Error::Closed.into()),
            Err(RecvTimeoutError::Timeout) => return false,
        }
        true
    }

    /// Gives a ready model a frame, and says whether its job now holds the answer.
    pub(super) fn run(&mut self, frame: u64, controls: &Controls, warped: &[u8]) -> bool {
        let (Some(mut job), Some(jobs)) = (self.job.take(), &self.worker.jobs) else { return false };
        let is_first = !std::mem::replace(&mut self.has_served, true);
        job.priming = if is_first { frame.min(FRAME_SKIP as u64) } else { job.priming.saturating_sub(1) };
        (job.frame, job.controls) = (frame, *controls);
        warped.clone_into(&mut job.warped);
        let after = job.limit;
        // If the thread has gone, the wait says why.
        _ = jobs.send(job);
        if !self.receive(after) {
            self.fail(hcq::Error::Timeout { what: "the big model's frame".into(), after }.into());
        }
        self.job.as_ref().is_some_and(|job| job.priming == 0)
    }

    pub(super) fn telemetry(&self) -> Option<Telemetry> {
        *self.telemetry.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        self.worker.stop();
        if !matches!(self.fallback, Fallback::Failed(_)) {
            self.worker.await_end(CLOSING);
        }
    }
}

/// The thread's side.
struct Server {
    /// Declared first, so that it is closed before the replies end, and after a failure is reported.
    device: Option<Device>,
    jobs: Receiver<Box<Job>>,
    replies: SyncSender<Result<Box<Job>>>,
    telemetry: Arc<Mutex<Option<Telemetry>>>,
}

impl Server {
    fn serve(&mut self, model: &BigModel, form: Form, watch: &Watch) -> Result<()> {
        watch.check("the big model's GPU to close")?;
        let (device, parts) = (model.open)(watch)?;
        let device = &*self.device.insert(device);
        let mut station = Station::new(device, &parts, watch)?;
        drop(parts);
        require!(
            station.form == form,
            "the big model is for {:?}, and the small one for {form:?}",
            station.form
        );
        let start = Instant::now();
        station.warm_up()?;
        let emulated =
            device.name().starts_with("mock").then(|| (20 * start.elapsed()).max(Duration::from_secs(1)));
        let limit = model.frame_limit.or(emulated).unwrap_or(FRAME_LIMIT);
        _ = self.replies.send(Ok(Box::new(Job { limit, slices: station.slices.clone(), ..Job::default() })));

        for (count, mut job) in (0..).zip(&self.jobs) {
            let step = Step { frame: job.frame, controls: &job.controls, warped: Warped::Bytes(&job.warped) };
            match job.priming {
                0 => station.run(step, &mut job.values)?,
                _ => station.keep(step).and_then(|()| station.settle())?,
            }
            _ = self.replies.send(Ok(job));
            if count % TELEMETRY_FRAMES == 0 {
                let reading =
                    device.telemetry(TELEMETRY_LIMIT).inspect_err(|error| log::warn!("telemetry: {error}"));
                *self.telemetry.lock().unwrap_or_else(PoisonError::into_inner) = reading.ok().flatten();
            }
        }
        Ok(())
    }
}
