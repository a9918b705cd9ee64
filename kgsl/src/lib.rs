//! The kgsl ioctl interface and Adreno 630 command packets.

pub mod shader;
