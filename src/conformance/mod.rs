//! One body of tests for every device.

pub mod kernels;
