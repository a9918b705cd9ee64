//! Bringing the PCIe link up.
//!
//! The bridge answers on USB before the GPU has trained its link, and USB 3 itself can be unreliable for
//! the first seconds, so both are given the same time to settle.

use std::time::{Duration, Instant};

use crate::TransportError;
use crate::error::{Error, Result};
use crate::pcie::{self, Region};
use crate::protocol::Port;

/// The bridge's link training state, and its value once the link is up (`handmade/src/registers.h`).
const LINK_STATE: u16 = 0xB450;
const LINK_UP: u8 = 0x78;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// openpilot takes a supply below this for switched off (`CHESTNUT_POWERED_VOLTAGE`).
const POWERED_MILLIVOLTS: u16 = 5000;

/// What to ask of the links on both sides of the bridge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinkOptions {
    /// How long the PCIe link may take to come up. The default is 10 seconds.
    pub wait: Duration,
    /// The slowest USB link to accept, in Mbit/s. The default, 5000, refuses a fall-back to USB 2.
    pub least_speed: u32,
}

impl Default for LinkOptions {
    fn default() -> Self {
        Self { wait: Duration::from_secs(10), least_speed: 5000 }
    }
}

/// Waits for the link and enumerates the bus. The hundred transfers of that show USB to have settled.
pub(crate) fn bring_up(port: &mut Port, options: LinkOptions) -> Result<[Region; 3]> {
    let speed = port.transport.link_speed();
    if speed < options.least_speed {
        return Err(Error::SlowLink { speed, least: options.least_speed });
    }
    let start = Instant::now();
    let (mut paused, mut powered) = (Duration::ZERO, false);
    loop {
        let last_try = start.elapsed().max(paused) >= options.wait;
        let outcome = match link_state(port, &mut powered) {
            Ok(LINK_UP) => pcie::enumerate(port),
            Ok(state) if last_try => return Err(diagnose(port, state, options.wait)),
            Ok(state) => Err(Error::NoLink { state, waited: options.wait }),
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if !last_try && is_passing(&error) => port.transport.pause(POLL_INTERVAL),
            outcome => return outcome,
        }
        paused += POLL_INTERVAL;
        port.repeating = true;
    }
}

/// Reads the link's state. The slot is powered once, and only if the link is down: that resets the GPU.
fn link_state(port: &mut Port, powered: &mut bool) -> Result<u8> {
    let state = port.read_byte(LINK_STATE)?;
    if state == LINK_UP || *powered {
        return Ok(state);
    }
    port.power_slot()?;
    *powered = true;
    port.read_byte(LINK_STATE)
}

pub(crate) fn is_up(port: &mut Port) -> Result<bool> {
    Ok(port.read_byte(LINK_STATE)? == LINK_UP)
}

fn is_passing(error: &Error) -> bool {
    use TransportError::{Damaged, Short, Stalled, TimedOut};
    matches!(
        error,
        Error::NoLink { .. } | Error::Transfer { cause: Damaged | Short { .. } | Stalled | TimedOut, .. }
    )
}

fn diagnose(port: &mut Port, state: u8, waited: Duration) -> Error {
    match port.supply() {
        Ok((millivolts, _)) if millivolts < POWERED_MILLIVOLTS => Error::NoPower { millivolts },
        _ => Error::NoLink { state, waited },
    }
}
