//! The work of openpilot's modeld: camera frames in, output slices out. `docs/openpilot.md` is its manual.
//!
//! A [`Runner`] warps each frame, keeps the history on the GPU, runs the model, and falls back from a big model
//! to a small one. Its own kernels are built in, so with `.hcq` files it needs no compiler.

mod frame;
mod history;
mod interface;
mod kernels;
mod runner;
mod standby;
mod station;
mod survey;
#[cfg(target_os = "linux")]
pub mod visionipc;
mod warp;

pub use frame::{Form, Matrix, Nv12, Picture, View};
pub use interface::Controls;
#[doc(hidden)]
pub use kernels::compile_kernels;
pub use runner::{Answer, Runner, Settings};
pub use standby::{BigModel, Fallback};
pub use warp::Warp;

/// Returns an [`crate::Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
use require;
