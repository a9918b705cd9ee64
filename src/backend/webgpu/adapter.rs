//! Finds and opens adapters, and turns wgpu's errors into ours.

use std::sync::{Arc, OnceLock};

use pollster::block_on;
use wgpu::util::DeviceExt;
use wgpu::{DeviceType, ErrorFilter, Features};

use super::{Copier, Timeline, WebGpu, explain, extras, lost, memory};
use crate::backend::{Backend, Listing, Spec};
use crate::error::invalid;
use crate::{ALIGNMENT, DeviceInfo, Error, Extras, Result, Target};

const NO_ADAPTER: &str = "there is no Vulkan, Metal or Direct3D 12 adapter; \
    on Debian, `apt install mesa-vulkan-drivers` gives one that runs on the processor";

pub(super) struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) limits: wgpu::Limits,
    pub(super) info: wgpu::AdapterInfo,
    pub(super) extras: Extras,
    pub(super) counters: parking_lot::Mutex<crate::Counters>,
    lost: Arc<OnceLock<String>>,
}

impl Drop for Gpu {
    /// wgpu's queue waits for its work with no deadline when it is dropped, so a busy one is leaked.
    fn drop(&mut self) {
        if !self.device.poll(wgpu::PollType::Poll).is_ok_and(|status| status.is_queue_empty()) {
            std::mem::forget(self.queue.clone());
        }
    }
}

/// Best first.
fn adapters() -> Vec<wgpu::Adapter> {
    let descriptor = wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.sort_by_cached_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

fn description(info: &wgpu::AdapterInfo) -> String {
    let place = if info.device_type == DeviceType::Cpu { ", on the processor" } else { "" };
    format!("{} through {:?}{place}", info.name, info.backend)
}

pub(crate) fn list() -> Vec<Listing> {
    let listing = |(index, adapter): (usize, &wgpu::Adapter)| Listing {
        name: format!("webgpu:{index}"),
        status: Ok(description(&adapter.get_info())),
    };
    match &adapters()[..] {
        [] => vec![Listing { name: "webgpu".into(), status: Err(NO_ADAPTER.into()) }],
        adapters => adapters.iter().enumerate().map(listing).collect(),
    }
}

pub(crate) fn open(mut spec: Spec<'_>) -> Result<Box<dyn Backend>> {
    let (name, index) = (spec.name(), spec.index()?);
    let portable = match spec.take::<String>("limits")?.as_deref() {
        None | Some("adapter") => false,
        Some("default") => true,
        Some(other) => {
            return Err(invalid!("the device option limits takes adapter or default, not {other:?}"));
        }
    };
    let matrices = spec.take::<bool>("matrices")?;
    spec.finish()?;
    let unavailable = |reason| Error::Unavailable { device: name.clone(), reason };
    let adapters = adapters();
    let adapter = adapters.get(index).ok_or_else(|| match adapters.len() {
        0 => unavailable(NO_ADAPTER.into()),
        count => unavailable(format!("the last adapter is webgpu:{}", count - 1)),
    })?;
    let info = adapter.get_info();
    // No access of a matrix is checked, and an adapter on the processor shares this program's memory.
    let matrix_side = extras::matrix_side(adapter)
        .filter(|_| !portable && matrices.unwrap_or(info.device_type != DeviceType::Cpu));
    if matrices == Some(true) && matrix_side.is_none() {
        return Err(unavailable(format!("{} offers no cooperative matrices", description(&info))));
    }
    let mut wanted = Features::SHADER_F16 | Features::TIMESTAMP_QUERY | Features::SUBGROUP;
    wanted |= matrix_side.map_or(Features::empty(), |_| extras::MATRIX_FEATURES);
    let descriptor = wgpu::DeviceDescriptor {
        required_features: if portable { Features::empty() } else { adapter.features() & wanted },
        required_limits: if portable { wgpu::Limits::default() } else { adapter.limits() },
        #[allow(unsafe_code)]
        // SAFETY: the one experiment that is asked for is the matrices, under the terms above.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    let (device, queue) =
        block_on(adapter.request_device(&descriptor)).map_err(|e| unavailable(explain(&e)))?;

    let lost = Arc::new(OnceLock::new());
    let (on_loss, on_error) = (lost.clone(), lost.clone());
    device.set_device_lost_callback(move |_, message| _ = on_loss.set(message));
    // wgpu would panic on an error outside any scope.
    device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(explain(&error))));
    let gpu = Gpu {
        limits: device.limits(),
        extras: extras::of(&device, &info, matrix_side),
        info,
        device,
        queue,
        counters: Default::default(),
        lost,
    };
    Ok(Box::new(WebGpu { gpu, copier: Copier::default(), timeline: Timeline::default() }))
}

impl Gpu {
    pub(super) fn describe(&self) -> DeviceInfo {
        let features = self.device.features();
        DeviceInfo {
            description: description(&self.info),
            target: Target::WebGpu,
            max_buffer_size: self.limits.max_buffer_size - memory::PADDING,
            // The most that any adapter may ask for, so that a program which works here works on all.
            argument_alignment: ALIGNMENT,
            max_groups: [self.limits.max_compute_workgroups_per_dimension; 3],
            tick_ns: features
                .contains(Features::TIMESTAMP_QUERY)
                .then(|| self.queue.get_timestamp_period().into()),
            half_precision: features.contains(Features::SHADER_F16),
            extras: self.extras,
        }
    }

    /// Runs `call`, and gives the error of whatever it did to the device. `size` is the memory that it asks for.
    pub(super) fn checked<T>(&self, size: u64, call: impl FnOnce() -> T) -> Result<T> {
        let validation = self.device.push_error_scope(ErrorFilter::Validation);
        let compiler = self.device.push_error_scope(ErrorFilter::Internal);
        let memory = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let value = call();
        let errors = (block_on(memory.pop()), block_on(compiler.pop()).or(block_on(validation.pop())));
        self.check_alive()?;
        match errors {
            (Some(error), _) => Err(Error::OutOfMemory { size, detail: explain(&error) }),
            (_, Some(error)) => Err(invalid!("WebGPU refused it: {}", explain(&error))),
            (None, None) => Ok(value),
        }
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |detail| Err(lost(detail.clone())))
    }

    pub(super) fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub(super) fn buffer_with(&self, contents: &[u8], usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }
}
