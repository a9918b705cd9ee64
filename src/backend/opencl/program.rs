//! Kernels in OpenCL C, checked against the way that they will be called.

use std::ffi::CString;
use std::sync::Arc;

use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE};

use super::Gpu;
use super::driver::{Declaration, Demands, Function, Module, Shape};
use crate::error::{invalid, require};
use crate::{Error, ImageLayout, Kernel, Param, Result};

/// The characters of a compiler's log that go in an error.
const MAX_LOG: usize = 2000;

pub(super) fn build(gpu: &Gpu, code: &[u8]) -> Result<Arc<Module>> {
    let text = str::from_utf8(code).map_err(|cause| invalid!("the code is not OpenCL C text: {cause}"))?;
    require!(!text.contains('\0'), "the code is not OpenCL C text: it holds a zero byte");
    // An empty source would be taken for one that ends at a zero byte.
    let source = format!("{}\n", text.trim_start_matches('\u{feff}'));
    match gpu.context.build(gpu.traits.device, &source)? {
        Ok(module) => Ok(Arc::new(module)),
        Err(log) => Err(invalid!("bad OpenCL C: {:.MAX_LOG$}", log.trim())),
    }
}

pub(super) struct Program {
    module: Arc<Module>,
    pub(super) declarations: Vec<Declaration>,
}

impl Program {
    pub(super) fn new(gpu: &Gpu, module: &Arc<Module>, kernel: &Kernel) -> Result<Self> {
        let Kernel { entry: name, params, .. } = kernel;
        let mut program = Self { module: module.clone(), declarations: Vec::new() };
        let function = program.function(name)?;
        check_workgroup(gpu, kernel, function.demands(gpu.traits.device)?)?;
        program.declarations = function.declarations()?;
        let (compiled, declared) = (program.declarations.len(), params.len());
        require!(compiled == declared, "kernel {name:?} has {compiled} parameters, not {declared}");
        for (index, (declaration, param)) in program.declarations.iter().zip(params).enumerate() {
            let ty = &declaration.type_name;
            require!(
                declaration.suits(*param),
                "parameter {index} of kernel {name:?} is a {ty}, not {param:?}"
            );
            if let (Param::Image { layout, .. }, Some(shape)) = (param, declaration.shape()) {
                check_image(gpu, name, shape, layout)?;
            }
        }
        Ok(program)
    }

    /// A new instance of the kernel, to hold one launch's arguments.
    pub(super) fn function(&self, name: &str) -> Result<Function> {
        let found = CString::new(name).ok().map(|name| self.module.function(&name)).transpose()?;
        found.flatten().ok_or_else(|| invalid!("the code has no kernel {name:?}"))
    }
}

impl Declaration {
    pub(super) fn shape(&self) -> Option<Shape> {
        // Some compilers put the access in front of the type.
        match self.type_name.rsplit(' ').next()? {
            "image2d_t" => Some(Shape::Plane),
            "image1d_t" => Some(Shape::Line),
            "image1d_buffer_t" => Some(Shape::LineInBuffer),
            _ => None,
        }
    }

    /// The driver checks a scalar's width itself, when it is set.
    fn suits(&self, param: Param) -> bool {
        let is_pointer = self.type_name.contains('*');
        match param {
            Param::Buffer(_) | Param::Null => is_pointer && self.space != CL_KERNEL_ARG_ADDRESS_LOCAL,
            Param::Local => self.space == CL_KERNEL_ARG_ADDRESS_LOCAL,
            Param::Scalar | Param::Short => {
                self.space == CL_KERNEL_ARG_ADDRESS_PRIVATE
                    && self.shape().is_none()
                    && self.type_name != "sampler_t"
            }
            Param::Image { .. } => self.shape().is_some(),
        }
    }
}

fn check_workgroup(
    gpu: &Gpu,
    Kernel { entry: name, workgroup, .. }: &Kernel,
    demands: Demands,
) -> Result<()> {
    let Demands { workgroup: declared, max_threads, .. } = demands;
    let (sides, max_sides) = (workgroup.map(|side| side as usize), &gpu.traits.max_workgroup);
    require!(
        declared == [0; 3] || declared == sides,
        "kernel {name:?} has a workgroup of {declared:?}, not {workgroup:?}"
    );
    let threads = sides.iter().fold(1, |threads, &side| side.saturating_mul(threads));
    require!(
        threads <= max_threads && sides.iter().zip(max_sides).all(|(side, limit)| side <= limit),
        "kernel {name:?} has a workgroup of {workgroup:?}; the limits are {max_sides:?}, and {max_threads} in all"
    );
    Ok(())
}

fn check_image(gpu: &Gpu, name: &str, shape: Shape, layout: &ImageLayout) -> Result<()> {
    let ImageLayout { width, height, pitch, .. } = *layout;
    let no_images = || Error::Unsupported(format!("kernel {name:?} takes an image, and the device has none"));
    let [max_width, max_height] = match (shape, gpu.traits.max_image.ok_or_else(no_images)?) {
        (Shape::Plane, limits) => limits,
        (Shape::Line, [max_width, _]) => [max_width, 1],
        (Shape::LineInBuffer, _) => [gpu.traits.device.image_max_buffer_size().unwrap_or(0), 1],
    };
    require!(
        (1..=max_width).contains(&(width as usize)) && (1..=max_height).contains(&(height as usize)),
        "kernel {name:?} takes an image of {width} x {height} pixels, not from 1 x 1 to {max_width} x {max_height}"
    );
    let row = layout.row_size();
    require!(
        row <= pitch.into(),
        "kernel {name:?} takes an image with rows of {row} bytes, but a pitch of {pitch}"
    );
    Ok(())
}
