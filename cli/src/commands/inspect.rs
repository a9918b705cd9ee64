//! `hcq inspect`

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use hcq::{Command, Port, Recording, Target};
use hcq_model::FileKind;
use indicatif::HumanBytes;
use serde::Serialize;

use crate::report::Format;

#[derive(clap::Args)]
pub struct Args {
    /// An .onnx, .hcq or .thneed file, plain or in chunks
    model: PathBuf,
    /// List each launch of a recording too
    #[arg(long)]
    launches: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Contents<'a> {
    targets: &'a [Target],
    inputs: Vec<&'a Port>,
    outputs: Vec<&'a Port>,
    states: Vec<&'a Port>,
    slices: BTreeMap<String, Range<usize>>,
    /// Launches, as in `hcq bench`.
    kernels: usize,
    distinct_kernels: usize,
    constant_bytes: u64,
    has_sample: bool,
    metadata: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    launches: Vec<Launch<'a>>,
}

#[derive(Serialize)]
struct Launch<'a> {
    label: &'a str,
    groups: [u32; 3],
    workgroup: [u32; 3],
}

pub fn run(args: Args) -> Result<()> {
    match FileKind::of(&args.model)? {
        FileKind::Onnx => return Ok(args.format.print(&hcq_model::inspect(&args.model)?)?),
        FileKind::Thneed => return Ok(args.format.print(&hcq_model::inspect_thneed(&args.model)?)?),
        FileKind::Recording => {}
    }
    let recording = Recording::load(&args.model)?;
    recording.check()?;
    let launches = recording.commands().iter().filter_map(|command| match command {
        Command::Exec { label, kernel, groups, .. } if args.launches => {
            Some(Launch { label, groups: *groups, workgroup: recording.kernels()[*kernel].workgroup })
        }
        _ => None,
    });
    let length = recording.outputs().next().map_or(0, |output| output.ty.elements());
    Ok(args.format.print(&Contents {
        targets: recording.targets(),
        inputs: recording.inputs().collect(),
        outputs: recording.outputs().collect(),
        states: recording.states().collect(),
        slices: hcq_model::output_slices(&recording.metadata, length).unwrap_or_default(),
        kernels: recording.launches(),
        distinct_kernels: recording.kernels().len(),
        constant_bytes: recording.constant_size(),
        has_sample: recording.sample().is_some(),
        metadata: &recording.metadata,
        launches: launches.collect(),
    })?)
}

impl fmt::Display for Contents<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernels, distinct_kernels, .. } = self;
        let targets = Vec::from_iter(self.targets.iter().map(Target::to_string)).join(" and ");
        let (constants, sample) = (HumanBytes(self.constant_bytes), if self.has_sample { "a" } else { "no" });
        writeln!(
            out,
            "recording for {targets}: {kernels} launches of {distinct_kernels} kernels, {constants} of constants, {sample} sample"
        )?;
        for (role, ports) in [("input", &self.inputs), ("output", &self.outputs), ("state", &self.states)] {
            ports.iter().try_for_each(|Port { name, ty }| writeln!(out, "{role:<9} {name:?} {ty}"))?;
        }
        self.slices.iter().try_for_each(|(name, range)| writeln!(out, "slice     {name:?} {range:?}"))?;
        self.metadata
            .iter()
            .try_for_each(|(key, value)| writeln!(out, "metadata  {key:?}, {} bytes", value.len()))?;
        self.launches.iter().try_for_each(|Launch { label, groups, workgroup }| {
            writeln!(out, "launch    {label:?} {groups:?} workgroups of {workgroup:?}")
        })
    }
}
