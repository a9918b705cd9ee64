//! Turns a capture into a recording.
//!
//! Programs carve their tensors out of larger allocations as they like. So the recording's buffers are not
//! the allocations, but *clusters*: runs of bytes that overlapping uses tie together.

use std::ops::Range;

use super::capture::{Capture, Event, Piece};
use super::{Binding, Recording, RecordingBuilder, Span};
use crate::backend::{Argument, Op, Region};
use crate::error::require;
use crate::ranges::Ranges;
use crate::{ALIGNMENT, DType, Port, Result, Target, TensorType};

#[derive(Default)]
struct Cluster {
    addresses: Range<u64>,
    device: usize,
    /// Whether it holds anything of an input.
    fed: bool,
    /// Whether a command has used it so far.
    used: bool,
    /// Whether it changes during the frame.
    changes: bool,
    /// What it holds when the first frame starts, if that matters.
    initial: Option<Vec<u8>>,
    span: Option<Span>,
}

impl Cluster {
    /// Its buffer starts a little early, so that its uses keep their alignment.
    fn base(&self) -> u64 {
        self.addresses.start - self.addresses.start % ALIGNMENT
    }

    fn size(&self) -> u64 {
        self.addresses.end - self.base()
    }

    fn fill(&mut self, addresses: &Range<u64>, piece: &Piece) {
        let (offset, size, bytes) = (addresses.start - self.base(), self.size(), piece.slice(addresses));
        let initial = self.initial.get_or_insert_with(|| vec![0; size as usize]);
        initial[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

struct Assembler {
    builder: RecordingBuilder,
    /// Sorted by address.
    clusters: Vec<Cluster>,
    inputs: Ranges,
}

pub(super) fn assemble(
    targets: &[Target],
    capture: &Capture,
    inputs: &[(Port, Region)],
    outputs: &[(Port, Region)],
) -> Result<Recording> {
    let mut regions: Vec<Region> = inputs.iter().chain(outputs).map(|(_, region)| region.clone()).collect();
    for event in &capture.events {
        if let Event::Op(op, _) = event {
            op.for_each_region(|region, _| regions.push(region.clone()));
        }
    }
    let builder = RecordingBuilder::across(targets);
    let mut assembler =
        Assembler { builder, clusters: clusters(capture, regions), inputs: Ranges::default() };
    assembler.study(capture, inputs)?;

    let inputs = assembler.declare(capture, inputs, true);
    let outputs = assembler.declare(capture, outputs, false);
    assembler.declare_the_rest();
    for (span, region) in inputs {
        let body = assembler.span(region);
        assembler.builder.copy(body, span);
    }
    capture.events.iter().for_each(|event| assembler.emit(event));
    for (span, region) in outputs {
        let body = assembler.span(region);
        assembler.builder.copy(span, body);
    }
    assembler.builder.finish()
}

fn clusters(capture: &Capture, mut regions: Vec<Region>) -> Vec<Cluster> {
    regions.sort_by_key(|region| region.addresses().start);
    let mut clusters: Vec<Cluster> = Vec::new();
    for region in regions.iter().filter(|region| region.size > 0) {
        let addresses = region.addresses();
        match clusters.last_mut().filter(|last| addresses.start < last.addresses.end) {
            Some(last) => last.addresses.end = last.addresses.end.max(addresses.end),
            None => {
                let device = capture.device_of(region).expect("only recorded devices' regions are kept");
                clusters.push(Cluster { addresses, device, ..Cluster::default() });
            }
        }
    }
    clusters
}

impl Assembler {
    /// Finds out which clusters change, and what they start with.
    fn study(&mut self, capture: &Capture, inputs: &[(Port, Region)]) -> Result<()> {
        for (port, region) in inputs {
            require!(!self.inputs.overlaps(&region.addresses()), "input {:?} overlaps another", port.name);
            self.inputs.insert(region.addresses());
            self.cluster(region).into_iter().for_each(|cluster| cluster.fed = true);
        }
        let mut used = Ranges::default();
        let mut early_writes = Vec::new();
        for event in &capture.events {
            match event {
                Event::Op(op, _) => op.for_each_region(|region, access| {
                    used.insert(region.addresses());
                    if let Some(cluster) = self.cluster(region) {
                        cluster.used = true;
                        cluster.changes |= access.writes();
                    }
                }),
                Event::HostWrite(piece) => {
                    for (port, region) in inputs {
                        require!(
                            !used.overlaps(&intersection(&region.addresses(), &piece.addresses())),
                            "the host wrote input {:?} after it was used; record one frame only",
                            port.name
                        );
                    }
                    for (index, addresses) in self.parts(piece) {
                        self.clusters[index].changes |= self.clusters[index].used;
                        early_writes.push((index, addresses, piece));
                    }
                }
            }
        }
        for piece in &capture.snapshots {
            self.parts(piece)
                .iter()
                .for_each(|(index, addresses)| self.clusters[*index].fill(addresses, piece));
        }
        // Weights that were uploaded during the recording need not be uploaded in every frame.
        for (index, addresses, piece) in early_writes {
            if self.is_constant(index) {
                self.clusters[index].fill(&addresses, piece);
            }
        }
        Ok(())
    }

    /// Declares inputs or outputs, and returns those that need a copy because they cannot be their cluster.
    fn declare<'a>(
        &mut self,
        capture: &Capture,
        ports: &'a [(Port, Region)],
        is_input: bool,
    ) -> Vec<(Span, &'a Region)> {
        let mut copies = Vec::new();
        for (Port { name, ty }, region) in ports {
            let builder = self.builder.on(capture.device_of(region).expect("a port is on a recorded device"));
            let span =
                if is_input { builder.input(name, ty.clone()) } else { builder.output(name, ty.clone()) };
            let Some(cluster) = self.cluster(region) else { continue };
            let whole = (cluster.base()..cluster.addresses.end) == region.addresses();
            if whole && cluster.span.is_none() && cluster.initial.is_none() && cluster.changes != is_input {
                cluster.span = Some(span);
            } else {
                copies.push((span, region));
            }
        }
        copies
    }

    fn declare_the_rest(&mut self) {
        let mut states = 0..;
        for cluster in self.clusters.iter_mut().filter(|cluster| cluster.span.is_none()) {
            let builder = self.builder.on(cluster.device);
            cluster.span = Some(match cluster.initial.take() {
                None => builder.scratch(cluster.size()),
                Some(bytes) if !cluster.changes && !cluster.fed => builder.constant(bytes),
                Some(bytes) => {
                    let name = format!("state{}", states.next().unwrap_or(0));
                    builder.state_with(name, TensorType::new(DType::U8, [bytes.len()]), bytes)
                }
            });
        }
    }

    fn emit(&mut self, event: &Event) {
        match event {
            Event::Op(Op::Exec(exec), device) => {
                self.builder.on(*device);
                let binding = |argument: &Argument| match argument {
                    Argument::Memory(region) => Binding::Span(self.span(region)),
                    Argument::Scalar(bits) => Binding::Scalar(*bits),
                };
                let arguments: Vec<_> = exec.arguments.iter().map(binding).collect();
                self.builder.exec(exec.name(), &exec.program.kernel, exec.groups, arguments);
            }
            Event::Op(Op::Copy { target, source }, _) => {
                let (target, source) = (self.span(target), self.span(source));
                self.builder.copy(target, source);
            }
            Event::Op(..) => _ = self.builder.memory_barrier(),
            Event::HostWrite(piece) => {
                for (index, addresses) in self.parts(piece) {
                    if !self.is_constant(index) {
                        let device = self.clusters[index].device;
                        let source = self.builder.on(device).constant(piece.slice(&addresses).to_vec());
                        self.builder.copy(self.span_in(index, &addresses), source);
                    }
                }
            }
        }
    }

    fn is_constant(&self, index: usize) -> bool {
        !self.clusters[index].changes && !self.clusters[index].fed
    }

    /// The parts of a piece that lie in clusters and not in inputs, each with its cluster.
    fn parts(&self, piece: &Piece) -> Vec<(usize, Range<u64>)> {
        let in_clusters = |gap: Range<u64>| {
            let clusters = self.clusters.iter().enumerate().skip(self.index(gap.start));
            let parts = clusters.map(move |(index, cluster)| (index, intersection(&cluster.addresses, &gap)));
            parts.take_while(|(_, addresses)| !addresses.is_empty())
        };
        self.inputs.gaps(&piece.addresses()).into_iter().flat_map(in_clusters).collect()
    }

    /// The first cluster that ends after `address`.
    fn index(&self, address: u64) -> usize {
        self.clusters.partition_point(|cluster| cluster.addresses.end <= address)
    }

    /// The cluster of a region, unless it is empty.
    fn cluster(&mut self, region: &Region) -> Option<&mut Cluster> {
        let index = self.index(region.addresses().start);
        self.clusters.get_mut(index).filter(|_| region.size > 0)
    }

    fn span(&mut self, region: &Region) -> Span {
        match region.size {
            0 => self.builder.scratch(0),
            _ => self.span_in(self.index(region.addresses().start), &region.addresses()),
        }
    }

    fn span_in(&self, index: usize, addresses: &Range<u64>) -> Span {
        let cluster = &self.clusters[index];
        let span = cluster.span.expect("every cluster is declared first");
        span.view(addresses.start - cluster.base(), addresses.end - addresses.start)
    }
}

fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
