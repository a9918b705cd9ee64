//! What work costs on a mock. These are counts: a time that is derived from them is modelled, not measured.

use crate::shader::{Counts, Execution};

/// The kernels and the USB traffic since the last report.
#[derive(Debug, Clone, Default)]
pub struct Costs {
    /// The work of each dispatch, with the registers of its threads. A copy on the Adreno is one too.
    pub kernels: Vec<(Counts, u32)>,
    /// Bytes by the slow path: to the GPU, and from it.
    pub stream_bytes: [u64; 2],
    /// Bytes by DMA: to the GPU, and from it.
    pub dma_bytes: [u64; 2],
}

/// It lists nothing until the first report, so that a long run does not grow.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    kernels: Option<Vec<(Counts, u32)>>,
    traffic: [u64; 4],
}

impl Ledger {
    pub(crate) fn add(&mut self, execution: &Execution) {
        self.kernels.iter_mut().for_each(|kernels| kernels.push((execution.counts, execution.registers)));
    }

    /// `traffic` has the running totals, in the order of the fields of [`Costs`].
    pub(crate) fn report(&mut self, traffic: [u64; 4]) -> Costs {
        let before = std::mem::replace(&mut self.traffic, traffic);
        let [stream_bytes, dma_bytes] =
            [[0, 1], [2, 3]].map(|path| path.map(|way| traffic[way] - before[way]));
        Costs { kernels: self.kernels.replace(Vec::new()).unwrap_or_default(), stream_bytes, dma_bytes }
    }
}
