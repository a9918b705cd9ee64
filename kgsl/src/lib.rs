//! Drives the Adreno 630 through kgsl, Qualcomm's kernel driver.
//!
//! A [`Device`] allocates [`Memory`], loads a [`shader::Shader`] as a [`Program`], and encodes
//! [`Command`]s into a [`Batch`] of the GPU's own packets. Submitting a batch is one ioctl however long it
//! is, and gives a *mark* to wait for. Every system call goes through the [`System`] trait.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use hcq_kgsl::{CacheMode, Command, Device, Node, Options};
//!
//! let device = Device::open(Node::open(Node::PATH)?, Options::default())?;
//! let memory = device.allocate(10, CacheMode::WriteCombine)?;
//! memory.write(0, b"hello")?;
//! let copy: Command = Command::Copy { target: memory.address() + 5, source: memory.address(), size: 5 };
//! let timeout = Duration::from_secs(1);
//! let mark = device.submit(&device.encode([copy])?, timeout)?;
//! device.wait(mark, timeout)?;
//! # Ok::<(), hcq_kgsl::Error>(())
//! ```
//!
//! Commands name memory by its GPU address, and nothing here checks those. A wrong one can corrupt
//! other GPU memory or fault, but the GPU reaches no Rust object.

pub mod shader;

// Other systems can still read and write programs.
cfg_select! {
    unix => {
        pub mod a6xx;
        pub mod abi;

        mod batch;
        mod cache;
        mod context;
        mod copy;
        mod device;
        mod dispatch;
        mod error;
        mod image;
        mod import;
        mod ioctl;
        mod memory;
        mod object;
        mod packet;
        mod pool;
        mod program;
        mod system;

        pub use batch::{Batch, Command};
        pub use cache::{CACHE_LINE, CacheOp};
        pub use device::{Device, Options, Power};
        pub use error::{Error, Reset, Result};
        pub use image::{Format, Image};
        pub use memory::Memory;
        pub use nix::errno::Errno;
        pub use object::CacheMode;
        pub use packet::{type4_header, type7_header};
        pub use program::Program;
        pub use system::{Node, Source, System};
    }
    _ => {}
}

/// Linux's own declarations, and `build.rs`'s assertions that ours are the same.
#[cfg(feature = "check-header")]
#[allow(warnings, unsafe_code, clippy::all, reason = "generated")]
mod header {
    include!(concat!(env!("OUT_DIR"), "/kgsl_header.rs"));
}
