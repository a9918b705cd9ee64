//! The mock as a USB transport: the order of a batch, the faults of the cable, and the time that waits take.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use hcq_usb::{Transfer, Transport, TransportError};
use parking_lot::MutexGuard;

use super::bridge::{Wait, check_batch};
use super::traffic::Step;
use super::worker::{Guard, Worker};
use crate::accounting::Visit;

/// How long a repeated poll is held back while the GPU works. It keeps a driver from spinning on a core.
const POLL_LATENCY: Duration = Duration::from_millis(2);

/// An open bridge.
pub struct Connection(Arc<Worker>);

impl Connection {
    pub(super) fn new(worker: Arc<Worker>) -> Self {
        Self(worker)
    }

    fn run(
        &self,
        machine: &mut Guard<'_>,
        transfer: &mut Transfer<'_>,
        timeout: Duration,
    ) -> Result<(), TransportError> {
        machine.counts.transfers += 1;
        let number = Some(machine.counts.transfers);
        machine.bridge.unplugged |= number == machine.config.unplug_at;
        machine.bridge.stalled |= number == machine.config.stall_at;
        if machine.bridge.unplugged {
            return Err(TransportError::Unplugged);
        }
        let start = Instant::now();
        if machine.bridge.stalled {
            return time_out(machine, start, timeout);
        }
        if machine.config.prompt {
            self.0.drain(machine);
        }
        match machine.wait_of(transfer) {
            Some(Wait::Poll(range)) if machine.schedule.repeats_poll(&range) => {
                self.0.await_write(machine, range, POLL_LATENCY);
            }
            Some(Wait::Trigger(range)) => {
                machine.check_no_half_doorbell();
                self.0.await_write(machine, range, timeout);
                check(machine)?;
                if machine.bridge.dma.awaited_trigger().is_some() {
                    machine.bridge.dma.overdue = true;
                    return time_out(machine, start, timeout);
                }
            }
            _ => {}
        }
        let outcome = machine.transfer(transfer, timeout);
        machine.note(outcome);
        self.0.wake(machine);
        check(machine)
    }
}

impl Transport for Connection {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        let _visit = Visit::begin();
        let mut machine = self.0.lock();
        machine.counts.round_trips += 1;
        machine.note(check_batch(transfers));
        check(&machine)?;
        transfers.iter_mut().try_for_each(|transfer| self.run(&mut machine, transfer, timeout))
    }

    fn pause(&mut self, duration: Duration) {
        let _visit = Visit::begin();
        let mut machine = self.0.lock();
        if machine.observer.admit(|| Step::Pause(duration)) {
            machine.paused = machine.paused.saturating_add(duration);
            self.0.rest(&mut machine, duration);
        }
    }

    fn link_speed(&self) -> u32 {
        self.0.lock().config.link_speed()
    }
}

fn check(machine: &Guard<'_>) -> Result<(), TransportError> {
    machine.complaints.check().map_err(|complaint| TransportError::Other(complaint.to_string()))
}

fn time_out(machine: &mut Guard<'_>, start: Instant, timeout: Duration) -> Result<(), TransportError> {
    MutexGuard::unlocked(machine, || thread::sleep(timeout.saturating_sub(start.elapsed())));
    Err(TransportError::TimedOut)
}
