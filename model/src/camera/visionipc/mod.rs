//! A client of openpilot's camera server.

mod announcements;
mod handshake;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

use announcements::{Announcement, Announcements};
use handshake::Buffers;
use hcq::SharedMemory;

use super::{Form, Matrix, Nv12, Picture, View};
use crate::Result;

/// openpilot's number for the narrow road camera.
pub const ROAD: u32 = 0;
/// For the driver's camera.
pub const DRIVER: u32 = 1;
/// For the wide road camera.
pub const WIDE_ROAD: u32 = 2;

const PERIOD: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_micros(500);
/// The server is away, or its camera is off.
const IDLE_POLL: Duration = Duration::from_millis(5);

/// Where a server is.
#[derive(Clone, Debug)]
pub struct Server {
    socket: PathBuf,
    /// The start of the path of each stream's queue.
    queues: String,
}

impl Server {
    /// The server of this name, such as `camerad`, under a prefix like that of `OPENPILOT_PREFIX`.
    pub fn new(name: &str, prefix: Option<&str>) -> Self {
        let before = |separator| prefix.map_or(String::new(), |prefix| format!("{prefix}{separator}"));
        Self {
            socket: format!("/tmp/{}visionipc_{name}", before('_')).into(),
            queues: format!("/dev/shm/msgq_{}visionipc_{name}_", before('/')),
        }
    }

    /// Takes the prefix from `OPENPILOT_PREFIX`.
    pub fn from_env(name: &str) -> Self {
        Self::new(name, env::var("OPENPILOT_PREFIX").ok().as_deref())
    }

    /// The numbers of its streams, or `None` if it is not running.
    pub fn streams(&self) -> Result<Option<Vec<u32>>> {
        handshake::streams(&self.socket)
    }
}

/// A frame in one of the server's buffers. The server uses them in turn, so it lasts about 0.9 s.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The buffer.
    pub memory: SharedMemory,
    /// How the frame lies in it.
    pub layout: Nv12,
    /// Rises by one with each frame of the camera.
    pub id: u32,
    /// When its exposure began, in nanoseconds.
    pub start: u64,
    /// When it had been read out.
    pub end: u64,
}

impl Frame {
    /// It, as seen through a matrix.
    pub fn view(&self, matrix: Matrix) -> View<'_> {
        View { picture: Picture::Shared(&self.memory), layout: self.layout, matrix }
    }
}

/// One stream. It connects when the server appears, and again when the server restarts.
pub struct Client {
    socket: PathBuf,
    stream: u32,
    announcements: Announcements,
    buffers: Option<Buffers>,
    /// When the last frame was noticed, and how long after the one before.
    last: Instant,
    period: Duration,
}

impl Client {
    /// It will give the frames that are announced from now on.
    pub fn new(server: &Server, stream: u32) -> Self {
        let announcements = Announcements::new(format!("{}{stream}", server.queues).into());
        Self {
            socket: server.socket.clone(),
            stream,
            announcements,
            buffers: None,
            last: Instant::now(),
            period: Duration::ZERO,
        }
    }

    /// The newest frame that it has not given yet, or `None` if none comes within `limit`.
    pub fn receive(&mut self, limit: Duration) -> Result<Option<Frame>> {
        let start = Instant::now();
        loop {
            let is_idle = self.last.elapsed() > 4 * PERIOD;
            if let Some(announcement) = self.announcements.newest(is_idle)?
                && let Some(frame) = self.find(announcement)?
            {
                (self.period, self.last) = (self.last.elapsed().min(PERIOD), Instant::now());
                return Ok(Some(frame));
            }
            let Some(left) = limit.checked_sub(start.elapsed()) else { return Ok(None) };
            // Sleeps through most of the gap between frames.
            let pause = (self.period * 4 / 5).saturating_sub(self.last.elapsed());
            thread::sleep(pause.max(if is_idle { IDLE_POLL } else { POLL }).min(left));
        }
    }

    fn find(&mut self, announcement: Announcement) -> Result<Option<Frame>> {
        let is_current = |buffers: &&Buffers| buffers.server == announcement.server;
        if self.buffers.as_ref().filter(is_current).is_none() {
            self.buffers = None;
            self.buffers = handshake::buffers(&self.socket, self.stream)?;
        }
        let Some(buffers) = self.buffers.as_ref().filter(is_current) else { return Ok(None) };
        let (memory, layout) = buffers.get(announcement.index)?.clone();
        Ok(Some(Frame {
            memory,
            layout,
            id: announcement.frame,
            start: announcement.start,
            end: announcement.end,
        }))
    }
}

/// The cameras of one model.
pub struct Cameras {
    clients: Vec<Client>,
    /// For each, a frame that waits for its partner.
    waiting: Vec<Option<Frame>>,
    frames: Vec<Frame>,
    form: Form,
}

impl Cameras {
    /// `None` if the server is not running. With only one road camera, that one serves as both.
    pub fn connect(server: &Server, form: Form) -> Result<Option<Self>> {
        let Some(offered) = server.streams()? else { return Ok(None) };
        let wanted: &[u32] = if form == Form::Driving { &[ROAD, WIDE_ROAD] } else { &[DRIVER] };
        let streams = wanted.iter().filter(|stream| offered.contains(stream));
        let clients: Vec<_> = streams.map(|&stream| Client::new(server, stream)).collect();
        super::require!(
            !clients.is_empty(),
            "{} has the streams {offered:?}, and none of {wanted:?}",
            server.socket.display()
        );
        Ok(Some(Self { waiting: vec![None; clients.len()], clients, frames: Vec::with_capacity(2), form }))
    }

    /// The newest frames that were taken together, or `None` if none come within `limit`.
    pub fn receive(&mut self, limit: Duration) -> Result<Option<&[Frame]>> {
        let start = Instant::now();
        loop {
            let newest = self.waiting.iter().flatten().map(|frame| frame.start).max().unwrap_or(0);
            let lags = |frame: &Option<Frame>| {
                frame.as_ref().is_none_or(|frame| Duration::from_nanos(newest - frame.start) >= PERIOD / 2)
            };
            let Some(camera) = self.waiting.iter().position(lags) else { break };
            let Some(left) = limit
                .checked_sub(start.elapsed())
                .or(self.waiting[camera].is_none().then_some(Duration::ZERO))
            else {
                return Ok(None);
            };
            let Some(frame) = self.clients[camera].receive(left)? else { return Ok(None) };
            // A restarted server's clock may be anywhere, so a partner from before would never be caught up with.
            if self.waiting[camera].as_ref().is_some_and(|earlier| frame.id < earlier.id)
                || newest.saturating_sub(frame.start) > 1_000_000_000
            {
                self.waiting.fill(None);
            }
            self.waiting[camera] = Some(frame);
        }
        self.frames.clear();
        self.frames.extend(self.waiting.iter_mut().filter_map(Option::take));
        self.frames.resize(self.form.cameras(), self.frames[0].clone());
        Ok(Some(&self.frames))
    }
}

/// Takes the bytes for a reply, and the file for a queue.
#[cfg(fuzzing)]
#[doc(hidden)]
pub fn fuzz(reply: &[u8], queue: PathBuf) {
    let descriptor = || std::fs::File::options().read(true).write(true).open(&queue).ok().map(Into::into);
    _ = Buffers::parse(reply, std::iter::from_fn(descriptor).take((reply.len() / 112).min(4)).collect());
    _ = Announcements::new(queue);
}
