//! Kernels in a form that is the same for every target.

pub mod ir;
