//! The device under test, and the data that tests give it.

use zerocopy::IntoBytes;

use super::{Check, Outcome, same};
use crate::{Buffer, Device, Kernel, Program, Queue, Result, Target};

/// A device to test, and perhaps a second one for the tests that need two.
#[derive(Debug)]
pub struct Subject {
    pub(super) device: Device,
    peer: Option<Device>,
}

impl Subject {
    /// Opens the devices. With no peer named, any but an Adreno or a Radeon is opened twice.
    pub fn open(device: &str, peer: Option<&str>) -> Result<Self> {
        let opened = Device::open(device)?;
        let can_open_twice =
            ["mock", "webgpu", "opencl", "cuda"].iter().any(|kind| opened.name().starts_with(kind));
        let peer = peer.or(can_open_twice.then_some(opened.name())).map(Device::open).transpose()?;
        Ok(Self { device: opened, peer })
    }

    /// The device under test.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn peer(&self) -> Check<&Device> {
        self.peer.as_ref().ok_or_else(|| Outcome::Skipped("it needs a second device".into()))
    }

    /// A queue for each engine.
    pub(super) fn queues(&self) -> [Queue; 2] {
        [self.device.queue(), self.device.copy_queue()]
    }

    /// The size of a long copy: more than any one packet or staging buffer takes, and odd.
    pub(super) fn long_size(&self) -> u64 {
        let emulated = self.device.name().starts_with("mock");
        (if emulated { 5 << 20 } else { 70 << 20 }.min(self.device.info().max_buffer_size / 4)) | 1
    }
}

/// The length of a tick in nanoseconds.
pub(super) fn tick(device: &Device) -> Check<f64> {
    device.info().tick_ns.ok_or_else(|| Outcome::Skipped("the adapter has no timestamp queries".into()))
}

pub(super) fn load(device: &Device, kernel: fn(Target) -> Kernel) -> Result<Program> {
    device.program(&kernel(device.target()))
}

/// `count` words that count up from `first`.
pub(super) fn counting(first: u32, count: usize) -> Vec<u32> {
    (first..).take(count).collect()
}

pub(super) fn upload(device: &Device, words: &[u32]) -> Result<Buffer> {
    device.buffer_with(words.as_bytes())
}

pub(super) fn holds(buffer: &Buffer, expected: &[u32]) -> Check {
    let mut words = vec![0u32; buffer.size() as usize / 4];
    buffer.read(0, words.as_mut_bytes())?;
    same(&words, expected)
}

/// Bytes with no period, so that a copy from the wrong place shows.
pub(super) fn noise(seed: u8, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

/// Compares many bytes quickly.
pub(super) fn holds_bytes(buffer: &Buffer, expected: &[u8]) -> Check {
    let bytes = buffer.to_vec()?;
    if bytes == expected { Ok(()) } else { same(&bytes, expected) }
}

/// The nanoseconds that the GPU takes over what `add` puts in the queue.
pub(super) fn time(device: &Device, queue: &mut Queue, add: impl FnOnce(&mut Queue)) -> Check<f64> {
    let (tick, stamps) = (tick(device)?, device.buffer(16)?);
    add(queue.timestamp(&stamps.view(0, 8)?));
    queue.timestamp(&stamps.view(8, 8)?).submit()?;
    let mut ticks = [0u64; 2];
    stamps.read(0, ticks.as_mut_bytes())?;
    super::ensure!(0 < ticks[0] && ticks[0] <= ticks[1], "the timestamps {ticks:?} do not rise");
    Ok((ticks[1] - ticks[0]) as f64 * tick)
}
