//! WGSL kernels and their pipelines.
//!
//! WebGPU refuses a launch that binds one buffer both read-only and writable, even in ranges far apart, and
//! a replay packs many tensors into one buffer. So a kernel has a pipeline for each set of writable bindings
//! that its launches need, made by changing the access of its variables.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wgpu::naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use wgpu::naga::{self, AddressSpace, StorageAccess};

use super::{Gpu, explain, extras, spirv};
use crate::error::{invalid, require};
use crate::{Kernel, Param, Result};

type LazyPipeline = Arc<OnceLock<Result<Pipeline>>>;

pub(super) struct Module(naga::Module);

impl Module {
    pub(super) fn parse(code: &[u8]) -> Result<Self> {
        let text = str::from_utf8(code).map_err(|cause| invalid!("the code is not WGSL text: {cause}"))?;
        let text = text.trim_start_matches('\u{feff}');
        let module = naga::front::wgsl::parse_str(text).map_err(|error| {
            let line = error.location(text).map_or(0, |location| location.line_number);
            invalid!("bad WGSL at line {line}: {}", error.message())
        })?;
        validate(&module).map_err(|cause| invalid!("bad WGSL: {cause}"))?;
        Ok(Self(module))
    }
}

pub(super) fn validate(module: &naga::Module) -> Result<ModuleInfo, String> {
    let result = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module);
    result.map_err(|error| explain(&error))
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub(super) pipeline: wgpu::ComputePipeline,
    pub(super) layout: wgpu::BindGroupLayout,
}

pub(super) struct Program {
    /// Holds this kernel alone.
    module: naga::Module,
    has_scalars: bool,
    pipelines: Mutex<HashMap<Vec<bool>, LazyPipeline>>,
}

impl Program {
    pub(super) fn new(gpu: &Gpu, Module(whole): &Module, kernel: &Kernel) -> Result<Self> {
        let Kernel { entry: name, workgroup, params, .. } = kernel;
        if let Some(param) = params.iter().find(|param| !matches!(param, Param::Buffer(_) | Param::Scalar)) {
            return Err(kernel.unsupported(*param, "webgpu"));
        }
        let mut module = whole.clone();
        module.entry_points.retain(|entry| entry.name == *name && entry.stage == naga::ShaderStage::Compute);
        let Some(entry) = module.entry_points.first() else {
            let names: Vec<_> = whole.entry_points.iter().map(|entry| &entry.name).collect();
            return Err(invalid!("the code has no kernel {name:?}; it has {names:?}"));
        };
        let declared = entry.workgroup_size;
        require!(
            declared == *workgroup,
            "kernel {name:?} has a workgroup of {declared:?}, not {workgroup:?}"
        );
        let limit = gpu.limits.max_compute_invocations_per_workgroup;
        let threads = workgroup.iter().fold(1, |threads, &side| side.saturating_mul(threads));
        require!(
            threads <= limit,
            "kernel {name:?} has {threads} threads in a workgroup; the limit is {limit}"
        );
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        extras::check(gpu.extras, name, &module, extras::subgroup_threads(whole))?;

        let written: Vec<_> = params.iter().filter_map(|param| param.access()).map(|a| a.writes()).collect();
        let has_scalars = written.len() < params.len();
        for (_, variable) in module.global_variables.iter() {
            let Some(naga::ResourceBinding { group, binding }) = variable.binding else { continue };
            let fits = match variable.space {
                AddressSpace::Storage { .. } => (binding as usize) < written.len(),
                AddressSpace::Uniform => has_scalars && binding as usize == written.len(),
                _ => false,
            };
            require!(
                group == 0 && fits,
                "no parameter of kernel {name:?} suits its binding {group}:{binding}"
            );
        }
        let program = Self { module, has_scalars, pipelines: Mutex::default() };
        validate(&program.with_writable(&written))
            .map_err(|cause| invalid!("kernel {name:?} writes a buffer that is declared as read: {cause}"))?;
        Ok(program)
    }

    fn with_writable(&self, writable: &[bool]) -> naga::Module {
        let mut module = self.module.clone();
        for (_, variable) in module.global_variables.iter_mut() {
            if let (AddressSpace::Storage { access }, Some(place)) = (&mut variable.space, variable.binding) {
                access.set(StorageAccess::STORE, writable[place.binding as usize]);
            }
        }
        module
    }

    pub(super) fn is_compiled(&self, writable: &[bool]) -> bool {
        self.pipelines.lock().contains_key(writable)
    }

    pub(super) fn pipeline(&self, gpu: &Gpu, writable: &[bool]) -> Result<Pipeline> {
        let cell = self.pipelines.lock().entry(writable.into()).or_default().clone();
        cell.get_or_init(|| gpu.checked(0, || self.compile(gpu, writable)).flatten()).clone()
    }

    fn compile(&self, gpu: &Gpu, writable: &[bool]) -> Result<Pipeline> {
        let storage =
            writable.iter().map(|&writable| wgpu::BufferBindingType::Storage { read_only: !writable });
        let types = storage.chain(self.has_scalars.then_some(wgpu::BufferBindingType::Uniform));
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let (device, entries): (_, Vec<_>) = (&gpu.device, (0..).zip(types).map(entry).collect());
        let layout = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        gpu.counters.lock().objects += 1;
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&self.module.entry_points[0].name),
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &shader(gpu, self.with_writable(writable))?,
            entry_point: Some(&self.module.entry_points[0].name),
            compilation_options: Default::default(),
            cache: None,
        });
        Ok(Pipeline { pipeline, layout })
    }
}

#[allow(unsafe_code)]
fn shader(gpu: &Gpu, module: naga::Module) -> Result<wgpu::ShaderModule> {
    // The counter that wgpu adds to every loop stops drivers from unrolling it.
    let force_loop_bounding = gpu.info.device_type == wgpu::DeviceType::Cpu;
    if extras::matrix_sides(&module).next().is_some() {
        let info = validate(&module).map_err(|cause| invalid!("bad WGSL: {cause}"))?;
        let words = spirv::write(&module, &info, force_loop_bounding)
            .map_err(|cause| invalid!("bad WGSL: {cause}"))?;
        let entry = &module.entry_points[0];
        let entries = [wgpu::PassthroughShaderEntryPoint {
            name: (&entry.name).into(),
            workgroup_size: entry.workgroup_size.into(),
        }];
        let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
            entry_points: (&entries).into(),
            spirv: Some(words.into()),
            ..Default::default()
        };
        // SAFETY: naga has validated the kernel and written the code, and its bindings have been held to the layout.
        return Ok(unsafe { gpu.device.create_shader_module_passthrough(descriptor) });
    }
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding, ..wgpu::ShaderRuntimeChecks::checked() };
    let descriptor =
        wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Naga(Cow::Owned(module)) };
    // SAFETY: an endless loop could let the driver drop a bounds check. On a GPU that reaches only GPU memory,
    // which is never a Rust object. An adapter that runs in this process keeps every check.
    Ok(unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) })
}
