//! Where things lie in VRAM and in the GPU's address space.
//!
//! A warm boot finds the security processor, the SMU and the interrupt handler still using the places of the
//! last cold boot. Whoever moves one of those must change [`BOOT_MARKER`].

use std::ops::Range;

/// Left in a scratch register, to say that the GPU runs with this layout: "hcq" and a version.
pub const BOOT_MARKER: u32 = 0x6863_7101;

pub const PAGE_SIZE: u64 = 4 << 10;

// Offsets in VRAM. They are tinygrad's wherever a register shows them, so that traces can be compared.
pub const ROOT_TABLE: u64 = 0;
/// Takes the accesses that miss the system aperture.
pub const DEFAULT_PAGE: u64 = 0x1000;
/// Takes the accesses that fault.
pub const FAULT_PAGE: u64 = 0x2000;
pub const INTERRUPT_RINGS: [u64; 2] = [0x3000, 0x4_4000];
pub const INTERRUPT_RING_SIZE: u32 = 256 << 10;
pub const INTERRUPT_WRITE_POINTER: u64 = 0x4_3000;
pub const PSP_COMMAND: u64 = 0x8_8000;
pub const PSP_FENCE: u64 = 0x8_9000;
pub const PSP_RING: u64 = 0x8_A000;
pub const PSP_RING_SIZE: u32 = 64 << 10;
pub const SMU_TABLE: u64 = 0x9_A000;
pub const QUEUE_DESCRIPTOR: u64 = 0x9_E000;
/// The trusted memory region of gfx11. On gfx12 the bootloader places its own.
pub const TRUSTED_MEMORY: Range<u64> = 1 << 20..20 << 20;
pub const PAGE_TABLES: Range<u64> = 20 << 20..32 << 20;
/// Belongs to the firmware, and holds the discovery table.
pub const RESERVED_AT_TOP: u64 = 64 << 20;

// Virtual addresses. Nothing above is mapped, so no kernel can reach it.
pub const ADDRESS_SPACE: Range<u64> = 0x2000_0000_0000..0x8000_0000_0000;
/// The bootloader takes addresses in mebibytes.
pub const STAGING: u64 = ADDRESS_SPACE.start;
pub const FENCE_PAGE: u64 = STAGING + (1 << 20);
pub const TRIGGER_PAGE: u64 = FENCE_PAGE + 2 * PAGE_SIZE;
pub const CACHED_VRAM: u64 = 0x2100_0000_0000;
pub const UNCACHED_VRAM: u64 = 0x2200_0000_0000;
