//! What can go wrong.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;

use crate::shader::ShaderError;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. After any but [`Error::Lost`] the device can be used again.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device node could not be opened.
    #[error("cannot open {}: {}", path.display(), open_failure(*errno))]
    Open {
        /// The node.
        path: PathBuf,
        /// What `open` returned.
        errno: Errno,
    },
    /// The file does not answer kgsl's first request.
    #[error("the file is not a kgsl device: asked for its GPU, it answers {0}")]
    NotKgsl(Errno),
    /// The GPU is another Adreno.
    #[error("the GPU is an {} (chip id {:#010x}), and only the Adreno 630 is supported", gpu_name(*.0), .0)]
    UnsupportedGpu(u32),
    /// A system call failed.
    #[error("kgsl's {call} failed: {errno}")]
    System {
        /// The name of the ioctl, or `mmap`.
        call: &'static str,
        /// What it returned.
        errno: Errno,
    },
    /// The kernel has no room for an allocation of so many bytes.
    #[error("out of GPU memory for {0} bytes")]
    OutOfMemory(usize),
    /// Work did not finish in time. It may still be running.
    #[error(
        "the GPU did not finish submission {wanted} within {timeout:?}; the last that it finished is {seen}"
    )]
    Timeout {
        /// The mark that was awaited.
        wanted: u64,
        /// The last mark that was reached.
        seen: u64,
        /// The time that was allowed.
        timeout: Duration,
    },
    /// The kernel took no submission in time. Nothing was queued.
    #[error("kgsl's queue had no room for a submission within {0:.1?}")]
    QueueFull(Duration),
    /// A fault has ended the context. Open the device again.
    #[error("the GPU context is lost: {0}")]
    Lost(Reset),
    /// A container or a kernel is malformed.
    #[error(transparent)]
    Shader(#[from] ShaderError),
    /// An argument is impossible. No system call was made.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn errno(&self) -> Option<Errno> {
        match *self {
            Self::System { errno, .. } => Some(errno),
            _ => None,
        }
    }
}

/// The kernel's account of why a context was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    /// Its own work faulted or hung.
    Guilty,
    /// Another context's work did.
    Innocent,
    /// The kernel does not say.
    Unknown,
}

impl fmt::Display for Reset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Guilty => "its work faulted or hung",
            Self::Innocent => "the GPU was reset after another context's fault",
            Self::Unknown => "the kernel dropped its work and gave no reason",
        })
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)*)));
        }
    };
}
pub(crate) use require;

fn open_failure(errno: Errno) -> &'static str {
    match errno {
        Errno::ENOENT => "it does not exist, so this machine has no Adreno under Qualcomm's kgsl driver",
        Errno::EACCES | Errno::EPERM => {
            "read and write permission is needed; join the group that owns it, which is `gpu` on a comma device"
        }
        _ => errno.desc(),
    }
}

/// Chip ids spell the model number, a digit a byte, until the later 700s (Mesa's freedreno_devices.py).
fn gpu_name(chip_id: u32) -> String {
    match chip_id.to_be_bytes() {
        [core @ 2..=7, major @ 0..=9, minor @ 0..=9, _] => format!("Adreno {core}{major}{minor}"),
        [0x43, ..] => "Adreno of the 700 series".to_owned(),
        [0x44, ..] => "Adreno of the 800 series".to_owned(),
        _ => "unknown Adreno".to_owned(),
    }
}
