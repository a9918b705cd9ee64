//! Compiles ONNX models to hcq recordings, and runs them.
//!
//! ```no_run
//! use hcq_model::{Model, Options};
//!
//! let device = hcq::Device::open("auto")?;
//! let mut model = Model::load(&device, "resnet18.onnx", &Options::default())?;
//! model.set_input("img", &vec![0.5f32; 3 * 224 * 224])?;
//! model.run()?;
//! let logits: Vec<f32> = model.output("logits")?;
//! # Ok::<(), hcq_model::Error>(())
//! ```
//!
//! A model passes through `onnx` (the file), `lower` (its operators), `graph` (a few forms of tensor), `kernel`
//! (fused and tiled kernels in one IR) and `target` (WGSL or machine code).

/// Compiles the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
#[doc = include_str!("../../docs/openpilot.md")]
#[doc = include_str!("../../README.md")]
struct Manual;

mod array;
pub mod camera;
mod compile;
mod error;
mod graph;
mod kernel;
mod lower;
mod model;
mod numpy;
mod onnx;
mod options;
mod slices;
mod steps;
mod summary;
mod target;
mod thneed;
mod tune;

pub use array::{Array, Element};
pub use compile::{
    FileKind, HALF_PRECISION, compile, compile_bytes, find_compiler, recording, recording_for,
};
pub use error::{Error, Result};
pub use half::f16;
pub use lower::{NEXT, operators};
pub use model::Model;
pub use numpy::{NumpyArray, find_port};
pub use options::{Options, Progress};
pub use slices::output_slices;
pub use summary::{Declared, Dimension, Summary, inspect};
pub use target::adreno::{MESA_SUBCOMMAND, Mesa, serve_mesa};
pub use target::python_package;
pub use thneed::{ThneedSummary, inspect_thneed};
pub use tune::Tuning;
