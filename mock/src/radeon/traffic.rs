//! What a test can see of the traffic, and take out of it.

use std::fmt;
use std::time::Duration;

/// Running totals of one mock's traffic and work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// USB transfers of every kind.
    pub transfers: u64,
    /// Batches of transfers, for each of which the host blocks once.
    pub round_trips: u64,
    /// Bytes that the host wrote through streams.
    pub stream_bytes_out: u64,
    /// Bytes that the host read through streams.
    pub stream_bytes_in: u64,
    /// Bytes that the host sent by DMA.
    pub dma_bytes_out: u64,
    /// Bytes that the host took by DMA.
    pub dma_bytes_in: u64,
    /// Doorbells rung.
    pub doorbells: u64,
    /// Kernels launched.
    pub dispatches: u64,
    /// The work of those kernels.
    pub shader: crate::shader::Counts,
}

/// One of the two queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    /// The command processor, which runs PM4 packets.
    Compute,
    /// SDMA.
    Copy,
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Compute => "the compute queue",
            Self::Copy => "the SDMA queue",
        })
    }
}

/// One thing that a driver does to the GPU. Addresses count dwords in BAR5.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are named after what they hold")]
pub enum Step {
    /// A register read, and what it returned.
    Read { address: u32, value: u32 },
    /// A register write.
    Write { address: u32, value: u32 },
    /// A call of the transport's `pause`.
    Pause(Duration),
    /// A packet, at the moment when its queue reaches it.
    Packet { engine: Engine, words: Vec<u32> },
}

type Filter = Box<dyn FnMut(&Step) -> bool + Send>;

#[derive(Default)]
pub struct Observer {
    pub log: Option<Vec<Step>>,
    pub unwanted: Option<Filter>,
}

impl Observer {
    /// Logs a step, and says whether it is to take effect.
    pub fn admit(&mut self, step: impl FnOnce() -> Step) -> bool {
        if self.log.is_none() && self.unwanted.is_none() {
            return true;
        }
        let step = step();
        let wanted = !self.unwanted.as_mut().is_some_and(|unwanted| unwanted(&step));
        if let Some(log) = &mut self.log {
            log.push(step);
        }
        wanted
    }
}
