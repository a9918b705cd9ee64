//! Where the frames of `hcq drive` come from.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hcq::SharedMemory;
#[cfg(target_os = "linux")]
use hcq_model::camera::visionipc::{Cameras, Server};
use hcq_model::camera::{Form, Nv12};

use crate::interrupt;

/// A camera that stays silent for this long ends the drive.
#[cfg(target_os = "linux")]
const SILENCE: Duration = Duration::from_secs(10);
const GENERATED_FRAMES: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Take frames from this VisionIPC server, such as camerad [default: a generated picture]
    #[cfg(target_os = "linux")]
    #[arg(long, value_name = "SERVER", conflicts_with_all = ["video", "size", "rate"])]
    camera: Option<String>,
    /// Take frames from a raw NV12 file with no padding; each serves as every camera's
    #[arg(long, value_name = "F.nv12")]
    video: Option<PathBuf>,
    /// The size of those frames
    #[arg(long, value_name = "WxH", default_value = "1928x1208", value_parser = parse_size)]
    size: (usize, usize),
    /// Frames a second, at most; 0 is as fast as they are answered
    #[arg(long, value_name = "HZ", default_value_t = 20)]
    rate: u32,
}

fn parse_size(text: &str) -> Result<(usize, usize)> {
    let (width, height) = text.split_once(['x', 'X']).context("it has no `x`")?;
    Ok((width.trim().parse()?, height.trim().parse()?))
}

/// One frame of each camera.
pub struct Shot {
    pub id: u32,
    pub layout: Nv12,
    pub memory: [SharedMemory; 2],
}

pub enum Source {
    #[cfg(target_os = "linux")]
    Camera(Cameras),
    Local(Local),
}

/// A file or a generated picture. It waits for its reader, and so never drops a frame.
pub struct Local {
    layout: Nv12,
    buffers: Vec<SharedMemory>,
    video: Option<(File, Vec<u8>)>,
    period: Duration,
    due: Instant,
    count: u32,
}

impl Args {
    pub fn open(&self, form: Form) -> Result<Source> {
        #[cfg(target_os = "linux")]
        if let Some(name) = &self.camera {
            let server = Server::from_env(name);
            let connect = |pause| {
                Ok(Cameras::connect(&server, form)?.or_else(|| {
                    thread::sleep(pause);
                    None
                }))
            };
            return Ok(Source::Camera(patiently(&format!("the camera server {name:?}"), connect)?));
        }
        _ = form;
        let layout = if self.video.is_some() { Nv12::tight } else { Nv12::padded }(self.size.0, self.size.1);
        layout.check()?;
        let generate = |number| {
            let memory = SharedMemory::new(layout.size() as u64)?;
            let shade = |at: usize| ((at % layout.stride + 8 * number) ^ (at / layout.stride)) as u8;
            memory.write(0, &Vec::from_iter((0..layout.size()).map(shade))).map(|()| memory)
        };
        let buffers = (0..GENERATED_FRAMES).map(generate).collect::<hcq::Result<_>>()?;
        let open = |path: &PathBuf| {
            let (file, size) = (File::open(path).with_context(|| path.display().to_string())?, layout.size());
            let length = file.metadata()?.len();
            let is_whole = length > 0 && length.is_multiple_of(size as u64);
            ensure!(
                is_whole,
                "{} has {length} bytes, which are no whole frames of {size}; is --size right?",
                path.display()
            );
            Ok((file, vec![0; size]))
        };
        let period = Duration::from_secs(1).checked_div(self.rate).unwrap_or_default();
        Ok(Source::Local(Local {
            layout,
            buffers,
            video: self.video.as_ref().map(open).transpose()?,
            period,
            due: Instant::now(),
            count: 0,
        }))
    }
}

impl Source {
    /// Whether frames pass while nobody takes them.
    pub fn is_live(&self) -> bool {
        !matches!(self, Self::Local(_))
    }

    /// The next frames. A file ends, unless it `repeats`.
    pub fn next(&mut self, repeats: bool) -> Result<Option<Shot>> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Camera(cameras) => patiently("a camera frame", |limit| {
                let shot = |frames: &[hcq_model::camera::visionipc::Frame]| {
                    let [first, last] = [&frames[0], &frames[frames.len() - 1]];
                    ensure!(
                        first.layout == last.layout,
                        "the cameras differ: {:?} and {:?}",
                        first.layout,
                        last.layout
                    );
                    Ok(Shot {
                        id: first.id,
                        layout: first.layout,
                        memory: [first, last].map(|frame| frame.memory.clone()),
                    })
                };
                cameras.receive(limit)?.map(shot).transpose()
            })
            .map(Some),
            Self::Local(local) => local.next(repeats),
        }
    }
}

#[cfg(target_os = "linux")]
fn patiently<T>(what: &str, mut attempt: impl FnMut(Duration) -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt(Duration::from_millis(100))? {
            return Ok(found);
        }
        ensure!(!interrupt::has_come(), hcq::Error::Cancelled);
        ensure!(start.elapsed() < SILENCE, "timed out after {SILENCE:?} waiting for {what}");
    }
}

impl Local {
    fn next(&mut self, repeats: bool) -> Result<Option<Shot>> {
        let memory = &self.buffers[self.count as usize % self.buffers.len()];
        if let Some((file, bytes)) = &mut self.video {
            if file.stream_position()? == file.metadata()?.len() {
                if !repeats {
                    return Ok(None);
                }
                file.rewind()?;
            }
            file.read_exact(bytes)?;
            memory.write(0, bytes)?;
        }
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.due = (self.due + self.period).max(Instant::now());
        self.count = self.count.wrapping_add(1);
        Ok(Some(Shot { id: self.count, layout: self.layout, memory: [memory.clone(), memory.clone()] }))
    }
}
