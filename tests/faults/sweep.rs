//! Fails each transfer and each ioctl of open, load, frames and close, in each way that it can fail.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hcq::mock::adreno::Adreno;
use hcq::mock::radeon::Radeon;
use hcq::{Device, Error, Replay};
use hcq_kgsl::{CacheOp, Source, System};
use hcq_test_support::{Outcome, Trial, trials};
use hcq_usb::{Transfer, Transport, TransportError};
use nix::errno::Errno;

use crate::process::{assert_back_to, holdings};
use crate::{is_exhaustive, killed, run_frames, summing};

const OPTIONS: &str = "timeout=2";
/// In CI, one in so many of the transfers of opening and closing fails. All the others do.
const SAMPLE: u64 = 80;

pub fn trials() -> Vec<Trial> {
    trials![any_transfer_may_fail, the_process_may_be_killed_at_any_transfer, any_ioctl_may_fail]
}

fn life(device: hcq::Result<Device>) -> hcq::Result<()> {
    let device = device?;
    run_frames(&mut Replay::new(&device, &summing(device.target()))?, 3, drop)
}

/// Counts calls, and picks the one that fails.
#[derive(Clone, Default)]
struct Trigger {
    count: Arc<AtomicU64>,
    at: u64,
    /// Whether all later ones fail too.
    lasts: bool,
}

impl Trigger {
    fn fires(&self) -> bool {
        let count = self.count.fetch_add(1, Relaxed) + 1;
        count == self.at || (self.lasts && count > self.at)
    }
}

struct Cable {
    bridge: Box<dyn Transport>,
    trigger: Trigger,
    error: TransportError,
    /// Whether the bridge acts on the transfer, and only the host hears of a failure.
    arrives: bool,
}

impl Transport for Cable {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        let Some(failing) = (0..transfers.len()).position(|_| self.trigger.fires()) else {
            return self.bridge.transfer(transfers, timeout);
        };
        // A lone read that times out has moved nothing.
        let arrives = self.arrives
            && !matches!((&self.error, &transfers[..]), (TransportError::TimedOut, [Transfer::BulkIn(_)]));
        if let done @ [_, ..] = &mut transfers[..failing + usize::from(arrives)] {
            self.bridge.transfer(done, timeout)?;
        }
        Err(self.error.clone())
    }

    fn pause(&mut self, duration: Duration) {
        self.bridge.pause(duration);
    }

    fn link_speed(&self) -> u32 {
        self.bridge.link_speed()
    }
}

fn open(radeon: &Radeon, trigger: Trigger, error: TransportError, arrives: bool) -> hcq::Result<Device> {
    Device::over_usb(
        Box::new(Cable { bridge: Box::new(radeon.connect()), trigger, error, arrives }),
        &radeon.firmware(),
        OPTIONS,
    )
}

fn radeon() -> Radeon {
    Radeon::new("gfx1200,prompt").unwrap()
}

/// The transfers to fail.
fn chosen(seed: u64) -> Vec<u64> {
    let (trigger, mut random) = (Trigger::default(), fastrand::Rng::with_seed(seed));
    let device = open(&radeon(), trigger.clone(), TransportError::Unplugged, false).unwrap();
    let opened = trigger.count.load(Relaxed);
    life(Ok(device.clone())).unwrap();
    let working = opened..=trigger.count.load(Relaxed);
    drop(device);
    (1..=trigger.count.load(Relaxed))
        .filter(|at| is_exhaustive() || working.contains(at) || random.u64(..SAMPLE) == 0)
        .collect()
}

fn assert_typed(outcome: hcq::Result<()>, context: &str) {
    let is_typed = matches!(
        outcome,
        Ok(())
            | Err(Error::Unavailable { .. }
                | Error::Fault { .. }
                | Error::Timeout { .. }
                | Error::OutOfMemory { .. })
    );
    assert!(is_typed, "{context}: {outcome:?}");
}

fn any_transfer_may_fail() -> Outcome {
    use TransportError::*;
    let failures = [
        (TimedOut, false),
        (TimedOut, true),
        (Stalled, false),
        (Damaged, true),
        (Short { wanted: 2, moved: 1 }, false),
        (Unplugged, false),
    ];
    let (before, mut count) = (holdings(), 0);
    for (seed, (error, arrives)) in (0..).zip(failures) {
        for at in chosen(seed) {
            let (trigger, context) = (
                Trigger { at, lasts: error == Unplugged, ..Trigger::default() },
                format!("{error:?} at {at}"),
            );
            assert_typed(life(open(&radeon(), trigger, error.clone(), arrives)), &context);
            assert_back_to(before, &context);
            count += 1;
        }
    }
    println!("{count} faults");
    Ok(())
}

/// The GPU keeps its power and its state, and hears nothing more from its first driver.
fn the_process_may_be_killed_at_any_transfer() -> Outcome {
    let (points, mut kills) = (chosen(9), 0);
    for &at in &points {
        let radeon = radeon();
        let firmware = radeon.firmware();
        let drive = |transport| life(Device::over_usb(transport, &firmware, OPTIONS));
        kills += usize::from(killed::at_transfer(at, radeon.connect(), drive));
        drive(Box::new(radeon.connect())).unwrap_or_else(|error| panic!("after {at}: {error}"));
    }
    println!("{kills} kills");
    assert!(kills > points.len() / 2, "only {kills} of {} drivers got so far", points.len());
    Ok(())
}

struct Kernel(Adreno, Trigger, Errno);

// SAFETY: the mappings are the mock's.
unsafe impl System for Kernel {
    unsafe fn ioctl(&self, request: u32, argument: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: the caller's promise is passed on.
        if self.1.fires() { Err(self.2) } else { unsafe { self.0.ioctl(request, argument) } }
    }

    fn mmap(&self, source: Source<'_>, length: usize) -> Result<NonNull<u8>, Errno> {
        if self.1.fires() { Err(self.2) } else { self.0.mmap(source, length) }
    }

    unsafe fn munmap(&self, bytes: NonNull<[u8]>) {
        // SAFETY: as for an ioctl.
        unsafe { self.0.munmap(bytes) }
    }

    unsafe fn maintain_cache(&self, op: CacheOp, bytes: NonNull<[u8]>) {
        // SAFETY: as for an ioctl.
        unsafe { self.0.maintain_cache(op, bytes) }
    }
}

fn any_ioctl_may_fail() -> Outcome {
    let run = |trigger: &Trigger, errno| {
        let adreno = Adreno::new("a630,late=1").unwrap();
        (
            life(Device::over_kgsl(Kernel(adreno.clone(), trigger.clone(), errno), OPTIONS)),
            adreno.statistics().objects,
        )
    };
    let (before, counting) = (holdings(), Trigger::default());
    assert!(matches!(run(&counting, Errno::EIO), (Ok(()), 0)));
    let errnos = [
        Errno::EINTR,
        Errno::EAGAIN,
        Errno::ETIMEDOUT,
        Errno::ENOMEM,
        Errno::EINVAL,
        Errno::EDEADLK,
        Errno::ENOENT,
        Errno::EIO,
    ];
    for (at, errno) in (1..=counting.count.load(Relaxed)).flat_map(|at| errnos.map(|errno| (at, errno))) {
        let ((outcome, objects), context) =
            (run(&Trigger { at, ..Trigger::default() }, errno), format!("{errno} at {at}"));
        assert_typed(outcome, &context);
        // A free that is refused leaves its object until the descriptor is closed.
        assert!(objects <= 1, "{context}: {objects} objects");
        assert_back_to(before, &context);
    }
    println!("{} faults", counting.count.load(Relaxed) * errnos.len() as u64);
    Ok(())
}
