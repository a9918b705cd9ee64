//! A userspace driver for RDNA3 and RDNA4 Radeons over any bus.

pub mod bus;
