//! The native part of the `hcq` package. Arrays cross as bytes: `hcq/_arrays.py` is the other side.

mod builder;
mod camera;
mod errors;
mod model;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::builder::{Builder, Span, pack_shader};
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::camera::Cameras;
    #[pymodule_export]
    use crate::camera::{Runner, SharedMemory, Warp};
    #[pymodule_export]
    use crate::model::{Model, Options, open_inputs};

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>, itself: Vec<OsString>) -> u8 {
        py.detach(|| hcq_cli::main(arguments, Some(itself)))
    }

    #[pyfunction]
    fn devices(py: Python<'_>) -> Vec<(String, bool, String)> {
        let describe =
            |hcq::Listing { name, status }| (name, status.is_ok(), status.unwrap_or_else(|reason| reason));
        py.detach(hcq::devices).into_iter().map(describe).collect()
    }

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        hcq_cli::start_log();
        Ok(())
    }
}
