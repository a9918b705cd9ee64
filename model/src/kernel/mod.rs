//! From the tensor graph to kernels: what to fuse, how to tile it, and the IR that results.

mod arithmetic;
mod builder;
pub mod chain;
mod early;
mod ending;
mod evaluate;
mod fuse;
mod generate;
mod index;
pub mod ir;
mod layout;
mod machine;
mod matrix;
pub mod order;
mod prune;
mod thread;
mod tile;

pub use builder::Builder;
pub use evaluate::Stored;
pub use fuse::Schedule;
pub use generate::{Generator, Launch};
pub use layout::{Layout, Storage};
pub use machine::Machine;
