//! From the tensor graph to kernels: what to fuse, how to tile it, and the IR that results.

mod arithmetic;
mod builder;
mod evaluate;
mod fuse;
mod generate;
mod index;
pub mod ir;
mod layout;
mod prune;
mod tile;

pub use builder::Builder;
pub use fuse::Schedule;
pub use generate::generate;
pub use layout::{Layout, Storage};
