//! Finds the backend for a device's name.

use super::{Backend, Spec};
use crate::{Error, Result};

/// The real kinds of device, best first, each with the feature that builds it.
const KINDS: [&str; 5] = ["amd", "cuda", "kgsl", "webgpu", "opencl"];
const MOCKS: [&str; 4] = ["a630", "gfx1100", "gfx1200", "gfx1201"];

/// A device that is attached, or a backend that has none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    /// The name that opens it.
    pub name: String,
    /// What it is, or why it cannot be used.
    pub status: Result<String, String>,
}

/// Lists the real devices, best first, and then the mocks. It boots nothing.
pub fn list() -> Vec<Listing> {
    let mocks = MOCKS.into_iter().filter(|_| cfg!(feature = "mock")).map(|model| Listing {
        name: format!("mock:{model}"),
        status: Ok(format!("a mock {model}, emulated on the processor")),
    });
    KINDS.into_iter().flat_map(list_kind).chain(mocks).collect()
}

fn list_kind(kind: &str) -> Vec<Listing> {
    match kind {
        #[cfg(feature = "amd")]
        "amd" => super::amd::list(),
        #[cfg(feature = "kgsl")]
        "kgsl" => super::kgsl::list(),
        #[cfg(feature = "cuda")]
        "cuda" => super::cuda::list(),
        #[cfg(feature = "webgpu")]
        "webgpu" => super::webgpu::list(),
        #[cfg(feature = "opencl")]
        "opencl" => super::opencl::list(),
        _ => vec![Listing { name: kind.into(), status: Err(not_built(kind)) }],
    }
}

/// Opens a device, and gives its name with it.
pub(crate) fn open(spec: Spec<'_>) -> Result<(String, Box<dyn Backend>)> {
    let name = spec.name();
    let backend: Box<dyn Backend> = match (spec.kind, spec.unit) {
        ("auto", "") => return open(spec.renamed(&best()?)),
        #[cfg(feature = "amd")]
        ("amd", _) => super::amd::open(spec)?,
        #[cfg(feature = "mock")]
        ("mock", "gfx1100" | "gfx1200" | "gfx1201") => super::amd::open_mock(spec)?,
        #[cfg(feature = "kgsl")]
        ("kgsl", _) => super::kgsl::open(spec)?,
        #[cfg(feature = "cuda")]
        ("cuda", _) => super::cuda::open(spec)?,
        #[cfg(feature = "mock")]
        ("mock", "a630") => super::kgsl::open_mock(spec)?,
        #[cfg(feature = "webgpu")]
        ("webgpu", _) => super::webgpu::open(spec)?,
        #[cfg(feature = "opencl")]
        ("opencl", _) => super::opencl::open(spec)?,
        (kind, unit) if KINDS.contains(&kind) || (kind == "mock" && MOCKS.contains(&unit)) => {
            return Err(Error::Unavailable { device: name, reason: not_built(kind) });
        }
        _ => {
            let kinds = ["auto"].into_iter().chain(KINDS).map(String::from);
            return Err(Error::unknown(
                "device",
                &name,
                kinds.chain(MOCKS.map(|model| format!("mock:{model}"))),
            ));
        }
    };
    Ok((name, backend))
}

fn best() -> Result<String> {
    let mut reasons = Vec::new();
    for Listing { name, status } in KINDS.into_iter().flat_map(list_kind) {
        match status {
            Ok(_) => return Ok(name),
            Err(reason) => reasons.push(format!("{name}: {reason}")),
        }
    }
    Err(Error::Unavailable { device: "auto".into(), reason: reasons.join("; ") })
}

fn not_built(feature: &str) -> String {
    format!("hcq was built without its {feature} feature")
}
