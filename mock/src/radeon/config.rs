//! The options of a mock Radeon, and the figures that follow from them.

use std::time::Duration;

use hcq_amdgpu::{Chip, Generation};

use super::rules;
use crate::options::Options;
use crate::schedule::Late;
use crate::{OptionError, Rule};

pub struct Config {
    pub chip: Chip,
    /// Shows the values of tinygrad's recorded traces, and not those of a card.
    pub traces: bool,
    pub small_bar: bool,
    pub late: Option<Late>,
    /// The GPU outruns the link: it finishes what it can before each transfer.
    pub prompt: bool,
    /// Real time counts as a pause, for a driver that sleeps by itself.
    pub wall_clock: bool,
    pub late_landing: bool,
    pub torn_fences: bool,
    pub slow_link: bool,
    pub unpowered: bool,
    pub discards: bool,
    pub link_training: Duration,
    pub unplug_at: Option<u64>,
    pub stall_at: Option<u64>,
    pub hang_at: Option<u64>,
    pub tolerated: Vec<Rule>,
}

impl Config {
    pub fn parse(description: &str) -> Result<Self, OptionError> {
        let (name, mut options) = Options::parse(description);
        let chip = Chip::ALL.into_iter().find(|chip| chip.name() == name).ok_or_else(|| {
            OptionError::UnknownModel { name: name.into(), known: Chip::ALL.map(Chip::name).join(", ") }
        })?;
        let traces = options.flag("traces")?;
        let late = Late::from_options(&mut options)?;
        let tolerated = options.tolerated(rules::ALL, rules::TINYGRAD)?;
        // tinygrad checks no ring for space, which only a GPU that is faster than the link forgives.
        let for_tinygrad = rules::TINYGRAD.iter().all(|rule| tolerated.contains(rule));
        let config = Self {
            chip,
            traces,
            small_bar: options.flag("small-bar")?,
            prompt: (options.flag("prompt")? || traces || for_tinygrad) && late.is_none(),
            discards: options.flag("discard")?,
            wall_clock: options.flag("wall-clock")?,
            late_landing: options.flag("landing")? || late.is_some(),
            torn_fences: options.flag("torn")?,
            slow_link: options.flag("slow")?,
            unpowered: options.flag("unpowered")?,
            link_training: Duration::from_millis(options.number::<u32>("training")?.unwrap_or(0).into()),
            unplug_at: options.ordinal("unplug")?,
            stall_at: options.ordinal("stall")?,
            hang_at: options.ordinal("hang")?,
            late,
            tolerated,
        };
        options.finish().map(|()| config)
    }

    pub fn is_gfx12(&self) -> bool {
        self.chip.generation() == Generation::Gfx12
    }

    pub fn link_speed(&self) -> u32 {
        if self.slow_link { 480 } else { 10_000 }
    }

    pub fn vram_size(&self) -> u64 {
        if self.traces { 512 << 20 } else { 16 << 30 }
    }

    /// The memory controller's address of the first byte of VRAM.
    pub fn frame_buffer_base(&self) -> u64 {
        if self.traces { 0 } else { 0x80_0000_0000 }
    }

    /// How often a poll of a boot processor fails before it succeeds.
    pub fn failing_polls(&self) -> u32 {
        if self.traces { 0 } else { 2 }
    }

    /// The byte offset in BAR5 to which the video BIOS has mapped the HDP flush.
    pub fn hdp_flush_offset(&self) -> u32 {
        if self.traces { 0 } else { 0x7_F000 }
    }
}
