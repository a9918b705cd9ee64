//! The SMU's table of metrics: `SmuMetrics_t` in Linux's `smu13_driver_if_v13_0_0.h` and `smu14_driver_if_v14_0.h`.

use crate::Generation;

/// The words of the table that hold all that is read.
pub(super) const WORDS: usize = 44;
const GRAPHICS_CLOCK: usize = 0;
const MEMORY_CLOCK: usize = 2;
const HOTSPOT: usize = 1;
const MEMORY: usize = 4;

/// What the GPU's power controller measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names give the units")]
pub struct Sensors {
    pub hotspot_celsius: u16,
    pub memory_celsius: u16,
    pub watts: u16,
    pub watts_limit: u32,
    pub graphics_mhz: u32,
    pub memory_mhz: u32,
    pub load_percent: u16,
    pub fan_rpm: u16,
}

impl Sensors {
    pub(super) fn parse(generation: Generation, table: &[u32; WORDS], watts_limit: u32) -> Self {
        let half = |offset: usize| (table[offset / 4] >> (offset % 4 * 8)) as u16;
        let [activity, power, temperatures, fan] = match generation {
            Generation::Gfx11 => [104, 116, 120, 152],
            Generation::Gfx12 => [124, 136, 140, 170],
        };
        Self {
            hotspot_celsius: half(temperatures + 2 * HOTSPOT),
            memory_celsius: half(temperatures + 2 * MEMORY),
            watts: half(power),
            watts_limit,
            graphics_mhz: table[GRAPHICS_CLOCK],
            memory_mhz: table[MEMORY_CLOCK],
            load_percent: half(activity),
            fan_rpm: half(fan),
        }
    }
}
