//! Finds NVIDIA's driver and its GPUs.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUdevice_attribute};

use super::Cuda;
use super::context::{Context, check, made};
use crate::backend::{Backend, Listing, Spec};
use crate::{DeviceInfo, Error, Result, Target};

/// 12.4 is the first that tells a kernel's parameters.
const MIN_DRIVER: i32 = 12040;

/// Loads the driver, and gives the number of GPUs.
fn count() -> Result<i32, String> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err("NVIDIA's driver (libcuda) is not installed".into());
    }
    // SAFETY: each writes one integer at most.
    let (version, count) = unsafe {
        let version = made(|version| sys::cuDriverGetVersion(version));
        (version, check(sys::cuInit(0)).and_then(|()| made(|count| sys::cuDeviceGetCount(count))))
    };
    match (version.and_then(|version| Ok((version, count?)))).map_err(|error| error.to_string())? {
        (version @ ..MIN_DRIVER, _) => Err(format!(
            "NVIDIA's driver has CUDA {}.{}, and hcq needs 12.4",
            version / 1000,
            version % 1000 / 10
        )),
        (_, 0) => Err("NVIDIA's driver finds no GPU".into()),
        (_, count) => Ok(count),
    }
}

fn describe(index: i32) -> Result<(sys::CUdevice, DeviceInfo)> {
    let mut name = [0u8; 256];
    // SAFETY: each writes one integer, or a name that is shorter than its room.
    let (device, memory, [major, minor]) = unsafe {
        let device = made(|device| sys::cuDeviceGet(device, index))?;
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        let attribute = |attribute| made(|value| sys::cuDeviceGetAttribute(value, attribute, device));
        let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        (device, made(|size| sys::cuDeviceTotalMem_v2(size, device))?, [major, minor])
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    let info = DeviceInfo {
        description: format!("{name} (sm_{major}{minor}) through CUDA"),
        target: Target::Cuda,
        max_buffer_size: memory as u64,
        argument_alignment: 16,
        max_groups: [i32::MAX as u32, 65535, 65535],
        tick_ns: Some(1.0),
        half_precision: true,
        extras: Default::default(),
    };
    Ok((device, info))
}

pub(crate) fn list() -> Vec<Listing> {
    let listing = |index| Listing {
        name: format!("cuda:{index}"),
        status: describe(index).map(|(_, info)| info.description).map_err(|error| error.to_string()),
    };
    match count() {
        Ok(count) => (0..count).map(listing).collect(),
        Err(reason) => vec![Listing { name: "cuda".into(), status: Err(reason) }],
    }
}

pub(crate) fn open(spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (name, index) = (spec.name(), spec.index()?);
    spec.finish()?;
    let unavailable = |reason| Error::Unavailable { device: name.clone(), reason };
    let count = count().map_err(unavailable)?;
    if index >= count as usize {
        return Err(unavailable(format!("the last GPU is cuda:{}", count - 1)));
    }
    let opened = describe(index as i32).and_then(|(device, info)| Cuda::new(Context::new(device)?, info));
    Ok(Box::new(opened.map_err(|error| unavailable(error.to_string()))?))
}
