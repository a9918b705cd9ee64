//! Finds and opens devices.

use std::sync::{Arc, LazyLock};

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::get_platforms;

use super::driver::{Context, Failure, Queue};
use super::{Job, OpenCl};
use crate::backend::worker::Worker;
use crate::backend::{Backend, Listing, Spec};
use crate::error::require;
use crate::{ALIGNMENT, DeviceInfo, Error, Result, Target};

const INSTALL: &str = "on Debian, `apt install pocl-opencl-icd` gives a device that runs on the processor";

/// Best first. Found once, since some drivers start up in these calls and do not expect two threads there.
static DEVICES: LazyLock<Result<Vec<Found>, String>> = LazyLock::new(|| {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(format!("there is no OpenCL library; {INSTALL}"));
        }
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        platforms => platforms.map_err(|error| format!("clGetPlatformIDs gave {error}"))?,
    };
    let ids =
        platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut devices: Vec<_> = ids.map(|id| Traits::of(Device::new(id))).collect();
    devices.sort_by_key(|found| {
        found.as_ref().map_or((2, false), |it| (it.is_processor.into(), it.shares_memory))
    });
    if devices.is_empty() { Err(format!("no OpenCL driver has a device; {INSTALL}")) } else { Ok(devices) }
});

/// A device, or why it cannot be used.
type Found = Result<Traits, String>;

#[derive(Clone)]
pub(super) struct Traits {
    pub(super) device: Device,
    pub(super) info: DeviceInfo,
    pub(super) is_processor: bool,
    /// Whether it works in the host's memory, so that a buffer over host pages is no copy.
    pub(super) shares_memory: bool,
    /// A sub-buffer starts at a multiple of this many bytes.
    pub(super) alignment: u64,
    pub(super) max_workgroup: Vec<usize>,
    pub(super) local_bytes: u64,
    /// The width and the height of the largest image, if it has images.
    pub(super) max_image: Option<[usize; 2]>,
}

impl Traits {
    fn of(device: Device) -> Found {
        let ask = || {
            let (name, version) = (device.name()?, device.version()?);
            let version = version.split_whitespace().take(3).collect::<Vec<_>>().join(" ");
            let lacks = [
                (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1"), "is older than 1.2"),
                (!device.available()?, "is not available"),
                (!device.compiler_available()?, "has no compiler"),
                (!device.endian_little()?, "is big-endian"),
            ];
            if let Some((_, problem)) = lacks.iter().find(|(lacks, _)| *lacks) {
                return Ok(Err(format!("{name} through {version} {problem}")));
            }
            let is_processor = device.dev_type()? & CL_DEVICE_TYPE_CPU != 0;
            let max_threads = u64::MAX >> 64u32.saturating_sub(device.address_bits()?).min(32);
            let max_groups = max_threads / device.max_work_group_size()?.max(1) as u64;
            let place = if is_processor { ", on the processor" } else { "" };
            let info = DeviceInfo {
                description: format!("{name} through {version}{place}"),
                target: Target::OpenCl,
                max_buffer_size: device.max_mem_alloc_size()?,
                argument_alignment: ALIGNMENT,
                max_groups: [max_groups.min(i32::MAX as u64) as u32; 3],
                tick_ns: Some(1.0),
                // Every device loads and stores halves, though some cannot compute with them.
                half_precision: true,
                extras: Default::default(),
            };
            let max_image = [device.image2d_max_width()?, device.image2d_max_height()?];
            Ok::<_, ClError>(Ok(Self {
                device,
                info,
                is_processor,
                shares_memory: device.host_unified_memory().unwrap_or(is_processor),
                alignment: u64::from(device.mem_base_addr_align()? / 8).max(ALIGNMENT),
                max_workgroup: device.max_work_item_sizes()?,
                local_bytes: device.local_mem_size()?,
                max_image: device.image_support()?.then_some(max_image),
            }))
        };
        ask().map_err(|error| format!("clGetDeviceInfo gave {error}"))?
    }
}

pub(super) struct Gpu {
    pub(super) traits: Traits,
    /// Only the worker uses it.
    pub(super) queue: Queue,
    /// Clears new buffers, without waiting for the other.
    pub(super) side_queue: Queue,
    pub(super) context: Context,
}

impl Gpu {
    fn new(traits: Traits) -> Result<Self, Failure> {
        let context = Context::new(traits.device)?;
        Ok(Self {
            queue: context.queue(traits.device)?,
            side_queue: context.queue(traits.device)?,
            context,
            traits,
        })
    }
}

pub(crate) fn list() -> Vec<Listing> {
    let listing = |(index, found): (usize, &Found)| Listing {
        name: format!("opencl:{index}"),
        status: found.clone().map(|traits| traits.info.description),
    };
    match &*DEVICES {
        Ok(devices) => devices.iter().enumerate().map(listing).collect(),
        Err(reason) => vec![Listing { name: "opencl".into(), status: Err(reason.clone()) }],
    }
}

pub(crate) fn open(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (name, index) = (spec.name(), spec.index()?);
    let alignment = spec.take::<u16>("alignment")?.unwrap_or(1);
    require!(alignment.is_power_of_two(), "the device option alignment={alignment} is not a power of two");
    let may_share = spec.take("shared-memory")?.unwrap_or(true);
    spec.finish()?;
    let unavailable = |reason| Error::Unavailable { device: name.clone(), reason };
    let devices = DEVICES.as_ref().map_err(|reason| unavailable(reason.clone()))?;
    let missing = || Err(format!("the last device is opencl:{}", devices.len() - 1));
    let mut traits = devices.get(index).cloned().unwrap_or_else(missing).map_err(unavailable)?;
    traits.alignment = traits.alignment.max(alignment.into());
    traits.shares_memory &= may_share;

    let gpu = Arc::new(Gpu::new(traits).map_err(|failure| unavailable(failure.to_string()))?);
    let theirs = gpu.clone();
    let worker = Worker::spawn(&name, move |job: &Job| job.run(&theirs.queue).map_err(Failure::fault))?;
    Ok(Box::new(OpenCl { worker, gpu }))
}
