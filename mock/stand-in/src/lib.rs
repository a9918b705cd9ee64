//! Puts the mock GPUs under a program that knows nothing of them. `hcq mock` preloads this library.
//!
//! It exports libusb's functions, behind which stand mock Radeons, and the C library's `open`, `ioctl`, `mmap`
//! and `munmap`, behind which `/dev/kgsl-3d0` is a mock Adreno.
//!
//! `HCQ_MOCK_DEVICES` lists the mocks, such as `gfx1200,late=1 a630`. Each process that uses one leaves a
//! report in the folder that `HCQ_MOCK_REPORTS` names.
#![cfg(target_os = "linux")]

#[allow(unsafe_code, reason = "the C library's interface")]
mod kgsl;
#[allow(unsafe_code, reason = "libusb's interface")]
mod libusb;
mod mocks;
#[allow(unsafe_code, reason = "hooks for the C library and for the program")]
mod report;
