//! Real bridges, through libusb.
//!
//! Each open bridge has a libusb context of its own, so a dead one holds up no other.

mod lock;
mod queue;

use std::fmt;
use std::time::Duration;

use rusb::{Context, Device, DeviceHandle, Speed, UsbContext};

use self::lock::Lock;
use self::queue::Queue;
use crate::{Error, Transfer, Transport, TransportError};

/// Vendor and product ids, and the ways in which the firmware's product string begins (tinygrad's `usb.py`).
const IDS: [(u16, u16); 2] = [(0xADD1, 0x0001), (0x3801, 0x0001)];
const PRODUCTS: [&str; 2] = ["custom", "AS2462"];
const CONFIGURATION: u8 = 1;
const INTERFACE: u8 = 0;

/// Where a bridge is plugged in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    bus: u8,
    address: u8,
    /// Whether its link is USB 3, which a model needs.
    pub is_fast: bool,
}

impl Place {
    fn of(device: &Device<Context>) -> Self {
        let is_fast = !matches!(device.speed(), rusb::Speed::Low | rusb::Speed::Full | rusb::Speed::High);
        Self { bus: device.bus_number(), address: device.address(), is_fast }
    }

    fn explain(self, action: &'static str) -> impl Fn(rusb::Error) -> Error {
        move |error| match error {
            rusb::Error::Access => {
                Error::Permission { node: format!("/dev/bus/usb/{:03}/{:03}", self.bus, self.address) }
            }
            rusb::Error::Busy => Error::Busy { place: self.to_string(), holder: None },
            _ => host_error(action)(error),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "usb:{}-{}", self.bus, self.address)
    }
}

/// The attached bridges, of which there is at least one, in the order in which [`Libusb::open`] numbers them.
/// Each comes as its place, or as the reason why it cannot be opened. None is claimed or powered.
pub fn list() -> Result<Vec<Result<Place, Error>>, Error> {
    let statuses: Vec<_> = bridges()?.iter().map(|device| reach(device).map(|_| Place::of(device))).collect();
    if statuses.is_empty() { Err(Error::NoBridge { index: 0, attached: 0 }) } else { Ok(statuses) }
}

/// The transport to a real bridge, which no other process can open meanwhile.
pub struct Libusb {
    queue: Queue,
    link_speed: u32,
    _lock: Lock,
}

impl Libusb {
    /// Locks and claims the bridge that is number `index` in [`list`].
    pub fn open(index: usize) -> Result<Self, Error> {
        let bridges = bridges()?;
        let device = bridges.get(index).ok_or(Error::NoBridge { index, attached: bridges.len() })?;
        let (lock, handle) = reach(device)?;
        claim(&handle).map_err(Place::of(device).explain("claim the bridge"))?;
        Ok(Self { queue: Queue::new(handle), link_speed: megabits(device.speed()), _lock: lock })
    }
}

impl Transport for Libusb {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        self.queue.run(transfers, timeout)
    }

    fn pause(&mut self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn link_speed(&self) -> u32 {
        self.link_speed
    }
}

fn bridges() -> Result<Vec<Device<Context>>, Error> {
    let devices =
        Context::new().and_then(|context| context.devices()).map_err(host_error("list USB devices"))?;
    let is_bridge = |device: &Device<Context>| {
        device.device_descriptor().is_ok_and(|found| IDS.contains(&(found.vendor_id(), found.product_id())))
    };
    let mut bridges: Vec<_> = devices.iter().filter(is_bridge).collect();
    bridges.sort_by_key(Place::of);
    Ok(bridges)
}

/// Locks and opens a bridge, and checks its firmware.
fn reach(device: &Device<Context>) -> Result<(Lock, DeviceHandle<Context>), Error> {
    let place = Place::of(device);
    let lock = Lock::take(place)?;
    let handle = device.open().map_err(place.explain("open the bridge"))?;
    let product = product(&handle).map_err(place.explain("read the bridge's name"))?;
    let known = PRODUCTS.iter().any(|start| product.starts_with(start));
    if known { Ok((lock, handle)) } else { Err(Error::ForeignFirmware { product }) }
}

fn product(handle: &DeviceHandle<Context>) -> rusb::Result<String> {
    handle.read_product_string_ascii(&handle.device().device_descriptor()?)
}

/// Setting the configuration also ends any stream that an earlier process abandoned.
fn claim(handle: &DeviceHandle<Context>) -> rusb::Result<()> {
    if handle.kernel_driver_active(INTERFACE) == Ok(true) {
        handle.detach_kernel_driver(INTERFACE)?;
        handle.reset()?;
    }
    handle.set_active_configuration(CONFIGURATION)?;
    handle.claim_interface(INTERFACE)?;
    handle.set_alternate_setting(INTERFACE, 0)
}

fn megabits(speed: Speed) -> u32 {
    match speed {
        Speed::Low | Speed::Full => 12,
        Speed::High => 480,
        Speed::Super => 5000,
        // rusb has no name for the speeds above this one.
        _ => 10_000,
    }
}

fn host_error<E: fmt::Display>(action: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::Host { action, cause: cause.to_string() }
}
