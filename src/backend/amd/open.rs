//! From a device's name and options to a running Radeon.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use hcq_amdgpu::queue::Queues;
use hcq_amdgpu::{BootOptions, Chip, FirmwareFolder, FirmwareSource, Gpu};
use hcq_usb::{Bridge, LinkOptions, Transport};

use super::Amd;
use crate::backend::{Backend, Spec};
use crate::error::invalid;
use crate::{Device, DeviceInfo, Error, Result, Target};

/// The GPU's clock runs at 100 MHz.
const TICK_NS: f64 = 10.0;

/// The options that every Radeon takes.
struct Options {
    name: String,
    link: LinkOptions,
    boot: BootOptions,
    firmware: Option<FirmwareFolder>,
    first_value: u32,
    timeout: Duration,
}

impl Options {
    fn take(spec: &mut Spec<'_>) -> Result<Self> {
        let mut link = LinkOptions::default();
        if let Some(seconds) = spec.take("link-wait")? {
            let bad = |_| invalid!("link-wait={seconds} is not a number of seconds");
            link.wait = Duration::try_from_secs_f64(seconds).map_err(bad)?;
        }
        link.least_speed = spec.take("least-speed")?.unwrap_or(link.least_speed);
        Ok(Self {
            name: spec.name(),
            link,
            timeout: spec.timeout,
            boot: BootOptions {
                power_limit: spec.take("power")?,
                reset: spec.take("reset")?.unwrap_or(false),
            },
            firmware: spec.take::<PathBuf>("firmware")?.map(FirmwareFolder),
            first_value: spec.take("timeline")?.unwrap_or(0),
        })
    }

    fn unavailable<E: Display>(&self) -> impl Fn(E) -> Error {
        |cause| Error::Unavailable { device: self.name.clone(), reason: cause.to_string() }
    }

    /// `firmware` serves unless the options name a folder.
    fn start(&self, transport: Box<dyn Transport>, firmware: &dyn FirmwareSource) -> Result<Amd> {
        let bridge = Bridge::open(transport, self.link).map_err(self.unavailable())?;
        let (traffic, speed) = (bridge.counters(), bridge.link_speed());
        let firmware = self.firmware.as_ref().map_or(firmware, |folder| folder);
        let gpu = Gpu::boot(Box::new(bridge), firmware, self.boot).map_err(self.unavailable())?;
        let (chip, vram, units) = (gpu.chip(), gpu.usable_vram(), gpu.shaders().compute_units);
        let queues = Queues::start(gpu, self.first_value).map_err(self.unavailable())?;
        let (size, errors) = (vram.end - vram.start, traffic.errors());
        let info = DeviceInfo {
            description: format!(
                "Radeon {chip} with {units} compute units and {} MiB, over USB at {speed} Mbit/s \
                 ({errors} transfer errors while opening)",
                size >> 20
            ),
            target: match chip {
                Chip::Gfx1100 => Target::Gfx1100,
                Chip::Gfx1200 => Target::Gfx1200,
                Chip::Gfx1201 => Target::Gfx1201,
            },
            max_buffer_size: size,
            argument_alignment: 4,
            max_groups: [u32::MAX, u16::MAX.into(), u16::MAX.into()],
            tick_ns: Some(TICK_NS),
            half_precision: true,
            extras: Default::default(),
        };
        Ok(Amd {
            completed: queues.completed().into(),
            queues: queues.into(),
            traffic,
            usb_megabits: speed,
            timeout: self.timeout,
            info,
            #[cfg(feature = "mock")]
            mock: None,
        })
    }
}

impl Device {
    /// Boots the Radeon behind a bridge that the caller reaches by its own means.
    ///
    /// `options` are those of `amd`, such as `power=120,timeout=5`, or empty.
    pub fn over_usb(
        transport: Box<dyn Transport>,
        firmware: &dyn FirmwareSource,
        options: &str,
    ) -> Result<Self> {
        Self::open_with(&format!("amd,{options}"), |mut spec| {
            let options = Options::take(&mut spec)?;
            spec.finish()?;
            Ok((options.name.clone(), Box::new(options.start(transport, firmware)?)))
        })
    }
}

/// Opens `amd` or `amd:N`.
#[cfg(feature = "amd")]
pub(crate) fn open(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (options, index) = (Options::take(&mut spec)?, spec.index()?);
    spec.finish()?;
    let transport = hcq_usb::libusb::Libusb::open(index).map_err(options.unavailable())?;
    Ok(Box::new(options.start(Box::new(transport), &FirmwareFolder::default())?))
}

/// The attached bridges, or why there is none.
#[cfg(feature = "amd")]
pub(crate) fn list() -> Vec<crate::Listing> {
    let listing = |name, status: Result<hcq_usb::libusb::Place, hcq_usb::Error>| {
        let status = status.map_err(|cause| cause.to_string()).and_then(|place| match place.is_fast {
            true => Ok(format!("a Radeon behind the bridge at {place}")),
            false => Err(format!("the bridge at {place} is on USB 2; use a USB 3 port and cable")),
        });
        crate::Listing { name, status }
    };
    match hcq_usb::libusb::list() {
        Ok(found) => {
            (0..).zip(found).map(|(index, status)| listing(format!("amd:{index}"), status)).collect()
        }
        Err(cause) => vec![listing("amd".into(), Err(cause))],
    }
}

/// Opens `mock:gfx*`. Options that are not the driver's go to the mock.
#[cfg(feature = "mock")]
pub(crate) fn open_mock(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let options = Options::take(&mut spec)?;
    let radeon = hcq_mock::radeon::Radeon::new(&spec.into_rest()).map_err(|cause| invalid!("{cause}"))?;
    let backend = options.start(Box::new(radeon.connect()), &radeon.firmware())?;
    Ok(Box::new(Amd { mock: Some(radeon), ..backend }))
}
