//! The crates' errors as the package's exceptions.

use hcq_model::Error;
use pyo3::prelude::*;

pub struct Failure(PyErr);

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn invalid(problem: impl ToString) -> Failure {
    Error::Invalid(problem.to_string()).into()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let class = match &error {
            Error::Hcq(hcq::Error::Unavailable { .. }) => "UnavailableError",
            Error::Hcq(hcq::Error::OutOfMemory { .. }) => "OutOfMemoryError",
            Error::Hcq(hcq::Error::Timeout { .. }) => "DeadlineError",
            Error::Hcq(hcq::Error::Fault { .. } | hcq::Error::Closed) => "DeviceError",
            Error::Hcq(hcq::Error::File { .. }) => "FileError",
            Error::Hcq(hcq::Error::Unsupported(_)) | Error::Unsupported(_) => "UnsupportedError",
            Error::Compiler(_) => "CompilerError",
            Error::NotFinite { .. } => "NotFiniteError",
            _ => "InvalidError",
        };
        let make = |py: Python<'_>| {
            // Ctrl-C also ends a compiler's process, which is then not the cause.
            crate::waiting::take_interruption(py)?;
            Ok(PyErr::from_value(py.import("hcq.errors")?.getattr(class)?.call1((error.to_string(),))?))
        };
        Self(Python::attach(make).unwrap_or_else(|other: PyErr| other))
    }
}

impl From<hcq::Error> for Failure {
    fn from(error: hcq::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}
