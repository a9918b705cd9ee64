//! The one error type of the crate.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. After any error but [`Error::Fault`] the device is still usable.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what the fields are")]
pub enum Error {
    /// The caller's input was refused.
    #[error("{0}")]
    Invalid(String),
    /// This device cannot do what was asked, though another could.
    #[error("{0}")]
    Unsupported(String),
    /// The device could not be opened.
    #[error("cannot open {device}: {reason}")]
    Unavailable { device: String, reason: String },
    /// The device's memory is used up.
    #[error("out of GPU memory for {size} bytes: {detail}")]
    OutOfMemory { size: u64, detail: String },
    /// A deadline passed. The work may still finish.
    #[error("timed out after {after:.1?} waiting for {what}")]
    Timeout { what: String, after: Duration },
    /// The device has failed, and every later call on it gives this error.
    #[error("{kind}: {detail}")]
    Fault { kind: FaultKind, detail: String },
    /// Work was still held for a signal when its device was dropped.
    #[error("the device was closed before the work could start")]
    Closed,
    /// A load or a wait was stopped through its [`crate::Watch`].
    #[error("it was cancelled")]
    Cancelled,
    /// A file or stream does not hold a whole recording that this release can read.
    #[error("not a usable recording: {0}")]
    BadRecording(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Arc<io::Error> },
}

/// How a device failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The GPU touched an address that is not mapped.
    PageFault,
    /// The GPU hung or was reset, and its work was lost.
    Reset,
    /// The device was unplugged, or its link went down.
    Disconnected,
    /// The device or its driver did something unexpected, or rejected what it was sent.
    Protocol,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::PageFault => "GPU page fault",
            Self::Reset => "the GPU lost its work",
            Self::Disconnected => "the device is gone",
            Self::Protocol => "the device failed",
        })
    }
}

impl Error {
    /// The [`Error::Invalid`] for a name that is none of `known`. It lists those, and suggests the nearest.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known = Vec::from_iter(known);
        let known = Vec::from_iter(known.iter().map(AsRef::as_ref));
        let likeness = |other: &str| strsim::jaro(&name.to_lowercase(), &other.to_lowercase());
        let nearest = known
            .iter()
            .filter(|other| likeness(other) > 0.75)
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = nearest.map_or(String::new(), |nearest| format!(" (did you mean {nearest:?}?)"));
        Self::Invalid(format!("there is no {what} {name:?}{hint}; the {what}s are {known:?}"))
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause: cause.into() }
    }
}

/// Makes an [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}
pub(crate) use {invalid, require};
