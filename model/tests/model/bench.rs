//! A device, with the options that compile for it.

use std::env;

use hcq::{Device, Target};
use hcq_model::{Mesa, Options};
use hcq_test_support::{Outcome, Skip, program};

/// WebGPU is held to the limits that every adapter has.
pub const DEVICES: [&str; 6] =
    ["webgpu,limits=default", "mock:a630", "mock:gfx1100", "mock:gfx1200", "mock:gfx1201", "opencl"];

pub struct Bench {
    pub device: Device,
    pub options: Options,
}

impl Bench {
    pub fn open(name: &str) -> Outcome<Self> {
        let device = match Device::open(name) {
            Err(error @ hcq::Error::Unavailable { .. }) if !name.starts_with("mock") => {
                Err(Skip(error.to_string()))
            }
            device => Ok(device.unwrap()),
        }?;
        Ok(Self { options: options(device.target())?, device })
    }
}

/// Options with no cache, if the compiler for `target` is installed.
pub fn options(target: Target) -> Outcome<Options> {
    let mut options = Options { cache: None, ..Options::from_env() };
    match target {
        Target::WebGpu | Target::OpenCl => {}
        Target::Cuda
            if hcq_model::camera::compile_kernels(target, &options)
                .is_err_and(|error| error.to_string().contains("is missing")) =>
        {
            return Err(Skip("NVRTC is not installed".into()));
        }
        Target::Cuda => {}
        Target::A630 => {
            let library = Some(options.mesa.find_library().map_err(Skip)?);
            options.mesa = Mesa { library, helper: vec![env::current_exe().unwrap().into()] };
        }
        _ => drop(program("clang-19")?),
    }
    Ok(options)
}

/// Whether to run every case on every device, which takes too long for CI.
pub fn is_exhaustive() -> bool {
    env::var_os("HCQ_TEST_EXHAUSTIVE").is_some()
}
