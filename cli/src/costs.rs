//! The cost report of `hcq bench --costs`.

use std::fmt;
use std::sync::Arc;

use hcq::mock::Costs;
use hcq::mock::shader::Counts;
use hcq::{Command, Recording, Target};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    total: Kernel,
    kernels: Vec<Kernel>,
    /// Between kernels.
    queue_barriers: usize,
    scratch_bytes: u64,
    live_bytes: u64,
    stream_bytes_up_and_down: [u64; 2],
    dma_bytes_up_and_down: [u64; 2],
}

#[derive(Serialize)]
struct Kernel {
    name: Arc<str>,
    instructions: u64,
    bytes_read: u64,
    bytes_written: u64,
    registers: u32,
    barriers: u64,
}

impl Kernel {
    fn new(
        name: Arc<str>,
        Counts { instructions, bytes_read, bytes_written, barriers }: Counts,
        registers: u32,
    ) -> Self {
        Self { name, instructions, bytes_read, bytes_written, registers, barriers }
    }
}

impl Report {
    pub fn new(costs: Costs, recording: &Recording, replay: &hcq::Replay) -> Self {
        let names = recording.commands().iter().filter_map(|command| match command {
            Command::Exec { label, .. } => Some(label.clone()),
            Command::Copy { source, .. } if source.size() > 0 && recording.targets()[0] == Target::A630 => {
                Some("copy".into())
            }
            _ => None,
        });
        let mut total = Counts::default();
        costs.kernels.iter().for_each(|(counts, _)| total += *counts);
        Self {
            total: Kernel::new(
                "total".into(),
                total,
                costs.kernels.iter().map(|kernel| kernel.1).max().unwrap_or(0),
            ),
            kernels: names
                .zip(costs.kernels)
                .map(|(name, (counts, registers))| Kernel::new(name, counts, registers))
                .collect(),
            queue_barriers: replay.barriers(),
            scratch_bytes: replay.scratch_size(),
            live_bytes: replay.live_size(),
            stream_bytes_up_and_down: costs.stream_bytes,
            dma_bytes_up_and_down: costs.dma_bytes,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "instructions   bytes read      written registers barriers")?;
        for Kernel { name, instructions, bytes_read, bytes_written, registers, barriers } in
            self.kernels.iter().chain([&self.total])
        {
            writeln!(
                out,
                "{instructions:>12} {bytes_read:>12} {bytes_written:>12} {registers:>9} {barriers:>8}  {}",
                name.escape_debug()
            )?;
        }
        writeln!(
            out,
            "{} barriers between kernels, {} bytes of scratch",
            self.queue_barriers, self.scratch_bytes
        )?;
        let [stream, dma] = [self.stream_bytes_up_and_down, self.dma_bytes_up_and_down];
        writeln!(out, "USB bytes up and down: {stream:?} by the slow path, {dma:?} by DMA")
    }
}
