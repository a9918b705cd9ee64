//! Finds a kernel in a container, and checks it against the way that it will be called.

use std::collections::HashMap;

use hcq_kgsl::shader::{self, Parameter, Shader};
use hcq_kgsl::{Format, Image};

use crate::error::{invalid, require};
use crate::{ImageFormat, ImageLayout, Kernel, Param, Result};

pub(super) enum Code {
    Mesa(HashMap<String, Shader>),
    /// Qualcomm's container cannot be read without the kernel's name and parameters.
    OpenCl,
}

impl Code {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        if !shader::is_container(bytes) {
            return Ok(Self::OpenCl);
        }
        let shaders = shader::read(bytes).map_err(|error| invalid!("{error}"))?;
        Ok(Self::Mesa(shaders.into_iter().map(|shader| (shader.name.clone(), shader)).collect()))
    }

    pub(super) fn shader(&self, kernel: &Kernel) -> Result<Shader> {
        let Kernel { code, entry, params, .. } = kernel;
        // Where Qualcomm's code looks for such memory is not known.
        if params.contains(&Param::Local) {
            return Err(kernel.unsupported(Param::Local, "the Adreno"));
        }
        let is_scalar = |index| matches!(params.get(index), Some(Param::Scalar | Param::Short));
        let shader = match self {
            Self::Mesa(shaders) => shaders.get(entry).cloned().ok_or_else(|| {
                invalid!("there is no kernel {entry:?} among the {} of this code", shaders.len())
            })?,
            Self::OpenCl => {
                shader::read_opencl(code.bytes(), entry, is_scalar).map_err(|error| invalid!("{error}"))?
            }
        };
        let (compiled, declared) = (shader.parameters.len(), params.len());
        require!(
            compiled == declared,
            "kernel {entry:?} was compiled with {compiled} parameters, not {declared}"
        );
        for (index, (parameter, param)) in shader.parameters.iter().zip(params).enumerate() {
            let (fits, kind) = match parameter {
                Parameter::Pointer(_) => (matches!(param, Param::Buffer(_) | Param::Null), "a buffer"),
                Parameter::Scalar(_) => (is_scalar(index), "a scalar"),
                Parameter::Image { .. } => (matches!(param, Param::Image { .. }), "an image"),
            };
            require!(fits, "parameter {index} of kernel {entry:?} was compiled as {kind}, not as {param:?}");
        }
        Ok(shader)
    }
}

/// The layout of each of a kernel's images.
pub(super) fn images(kernel: &Kernel) -> Vec<Image> {
    let image = |param: &Param| {
        let Param::Image { layout: ImageLayout { format, width, height, pitch }, .. } = *param else {
            return None;
        };
        let format = match format {
            ImageFormat::Rgba16Float => Format::Rgba16Float,
            ImageFormat::Rgba32Float => Format::Rgba32Float,
        };
        Some(Image { format, width, height, pitch })
    };
    kernel.params.iter().filter_map(image).collect()
}
