//! Decodes and runs the Adreno 630's machine code, which Mesa calls ir3.
//!
//! A dispatch fetches the instructions that it can reach and lowers them once, to steps that each
//! work on one register of 64 lanes. A wave of 128 runs as two of 64, since nothing that is emulated
//! passes values between lanes. The waves of a workgroup take turns, from one barrier to the next.

mod builder;
mod decode;
mod dispatch;
mod group;
mod image;
mod isa;
mod lanes;
mod lower;
mod opcodes;
mod program;
mod text;
mod transfer;
mod wave;

pub use dispatch::Dispatch;
pub use isa::Instruction;
