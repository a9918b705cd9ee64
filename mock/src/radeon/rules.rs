//! The strict checks of the mock Radeon.

use crate::Rule;
use crate::complaint::rules;

rules! {
    /// A vendor request is malformed, or a bulk transfer is not the one that was announced.
    BRIDGE_PROTOCOL = "bridge-protocol";
    /// An F0 request is queued behind a bulk transfer, whose stream it would cancel.
    F0_BEHIND_BULK = "f0-behind-bulk";
    /// An F2 request is queued behind a bulk transfer, although the DMA engine has one set of registers.
    F2_BEHIND_BULK = "f2-behind-bulk";
    /// A stream would outlast its time-out at the bridge's real speed.
    STREAM_TIMEOUT = "stream-timeout";
    /// DMA is turned towards the host before a fence has shown that the last upload landed.
    EARLY_TURN = "early-turn";
    /// The GPU triggers a download that is not armed, or need not have been.
    EARLY_TRIGGER = "early-trigger";
    /// The GPU copies an upload that no poll has shown to have landed.
    UNLANDED_UPLOAD = "unlanded-upload";
    /// The GPU reaches beyond the bridge's windows, or writes a part of them that disturbs DMA.
    BRIDGE_WINDOW = "bridge-window";
    /// The compute queue or a kernel touches bridge memory.
    COMPUTE_ON_BRIDGE = "compute-on-bridge";
    /// A queue is left polling between frames.
    LEFT_POLLING = "left-polling";
    /// A transaction has no route: a bridge window, a BAR or a command bit is not set.
    PCIE_ROUTING = "pcie-routing";
    /// The GPU is used while its link may enter a power-saving state.
    LINK_POWER_SAVING = "link-power-saving";
    /// A register address belongs to no IP block.
    UNKNOWN_REGISTER = "unknown-register";
    /// A boot step comes before one that it needs.
    BOOT_ORDER = "boot-order";
    /// A block is used with a register unset or set wrongly.
    BAD_SETTING = "bad-setting";
    /// A pause that the hardware needs is missing or too short.
    MISSING_PAUSE = "missing-pause";
    /// The driver goes on without waiting for the answer to a request.
    MISSING_POLL = "missing-poll";
    /// The graphics block is programmed while the RLC still loads its firmware.
    RLC_AUTOLOAD = "rlc-autoload";
    /// The PSP is given something else than the firmware that the command names.
    BAD_FIRMWARE = "bad-firmware";
    /// The PSP or the SMU is given a command that it does not know, or wrong arguments.
    BAD_COMMAND = "bad-command";
    /// The GPU reads what the host wrote, with no HDP flush between.
    MISSING_HDP_FLUSH = "missing-hdp-flush";
    /// A page-table entry is used that changed after the hub's last invalidation.
    STALE_TLB = "stale-tlb";
    /// The host or SDMA reads what a kernel wrote, with no write-back of L2 between.
    MISSING_WRITEBACK = "missing-writeback";
    /// A kernel reads bytes of which a cache may hold an older copy.
    STALE_CACHE = "stale-cache";
    /// An address is not mapped, or not for this kind of access.
    PAGE_FAULT = "page-fault";
    /// A page-table entry is malformed.
    BAD_PAGE_TABLE = "bad-page-table";
    /// Only one half of a doorbell is written.
    HALF_DOORBELL = "half-doorbell";
    /// A doorbell reaches no running queue.
    LOST_DOORBELL = "lost-doorbell";
    /// The write pointer in memory is not the doorbell's, or goes backwards.
    STALE_WRITE_POINTER = "stale-write-pointer";
    /// Packets are overwritten before they have run.
    RING_OVERRUN = "ring-overrun";
    /// A packet is unknown or malformed.
    BAD_PACKET = "bad-packet";
    /// A kernel holds an instruction that is unknown.
    UNKNOWN_INSTRUCTION = "unknown-instruction";
    /// A dispatch's registers are incomplete or do not fit the kernel, or the kernel traps.
    BAD_DISPATCH = "bad-dispatch";
    /// Two dispatches with no barrier between them touch the same bytes, and one writes them.
    MISSING_BARRIER = "missing-barrier";
}

/// The rules that tinygrad breaks on hardware, and that a second source backs.
///
/// Linux's `gfx_v11_0_wait_for_rlc_autoload_complete` waits for the end of the autoload, where tinygrad's test
/// is inverted. The bridge's firmware rewrites the DMA registers on each F2, whatever is in flight. Linux flushes
/// the HDP before each submission, which some of tinygrad's tests leave out.
pub const TINYGRAD: &[Rule] = &[RLC_AUTOLOAD, F2_BEHIND_BULK, MISSING_HDP_FLUSH];
