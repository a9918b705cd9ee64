//! What a Radeon and its bridge measure.

use serde::Serialize;

/// One reading. The GPU's own figures are `None` while its link is down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names give the units")]
pub struct Telemetry {
    pub hotspot_celsius: Option<u32>,
    pub memory_celsius: Option<u32>,
    pub watts: Option<u32>,
    pub watts_limit: Option<u32>,
    pub graphics_mhz: Option<u32>,
    pub memory_mhz: Option<u32>,
    pub load_percent: Option<u32>,
    pub fan_rpm: Option<u32>,
    /// Only some revisions of the bridge's firmware measure the supply.
    pub supply_millivolts: Option<u32>,
    pub supply_milliamperes: Option<i32>,
    pub pcie_link_up: bool,
    pub usb_megabits: u32,
    /// The transfers that have failed since it was opened, those that a retry made good included.
    pub usb_errors: u64,
}
