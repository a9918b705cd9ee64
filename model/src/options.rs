//! What a caller can choose about compiling.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Array, Mesa, Tuning};

/// How an ONNX model is compiled. By default nothing is cached, and compilers are looked for on the path.
#[derive(Clone)]
pub struct Options {
    /// Shapes for inputs that have open dimensions.
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Inputs like those that the model will get. They settle open dimensions too, and an input that decides a
    /// shape or an axis is fixed at its value here.
    pub examples: BTreeMap<String, Array>,
    /// Stores weights and activations in half precision. Arithmetic, inputs and outputs stay as they are.
    pub fp16: bool,
    /// What kernels may use of one WebGPU adapter. By default they run on all. Loading for a device sets its own.
    pub extras: hcq::Extras,
    /// OpenCL C by kernel name, for a `.thneed` file that lacks it.
    pub sources: BTreeMap<String, String>,
    /// The compiler for Radeons. By default `clang-19`, or else a newer one.
    pub clang: Option<PathBuf>,
    /// The compiler for the Adreno.
    pub mesa: Mesa,
    /// The library that compiles for CUDA. By default the system's, or else that of `python3`.
    pub nvrtc: Option<PathBuf>,
    /// A folder that keeps compiled kernels.
    pub cache: Option<PathBuf>,
    /// The most bytes that the cache keeps.
    pub cache_size: u64,
    /// Times several plans for each kernel, in place of taking the best guess.
    pub tuning: Option<Tuning>,
    /// A deadline for compiling and loading, and a way to cancel it.
    pub watch: hcq::Watch,
    /// Called as the work goes on, from any thread.
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// How far a stage of compiling or loading has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// `reading`, `generating`, `tuning`, `compiling` or `loading`.
    pub stage: &'static str,
    /// The steps of this stage that are done.
    pub done: usize,
    /// All its steps.
    pub total: usize,
}

impl Default for Options {
    fn default() -> Self {
        let (shapes, examples, extras, sources, mesa, watch) = Default::default();
        Self {
            shapes,
            examples,
            extras,
            sources,
            fp16: false,
            clang: None,
            nvrtc: None,
            mesa,
            cache: None,
            cache_size: 256 << 20,
            tuning: None,
            watch,
            progress: None,
        }
    }
}

impl Options {
    /// Takes the compilers from `HCQ_CLANG`, `HCQ_MESA` and `HCQ_NVRTC`, and caches in `hcq` under
    /// `XDG_CACHE_HOME` or `~/.cache`.
    pub fn from_env() -> Self {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        Self {
            clang: path("HCQ_CLANG"),
            nvrtc: path("HCQ_NVRTC"),
            mesa: Mesa { library: path("HCQ_MESA"), ..Mesa::default() },
            cache: caches.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|folder| folder.join("hcq")),
            ..Self::default()
        }
    }

    pub(crate) fn report(&self, stage: &'static str, done: usize, total: usize) {
        if let Some(progress) = &self.progress {
            progress(Progress { stage, done, total });
        }
    }
}
