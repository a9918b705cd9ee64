//! `hcq compile`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hcq::{Port, Recording, Sample, Target};
use hcq_model::{Array, FileKind, NEXT};

use crate::loading::ModelArgs;
use crate::npz::Npz;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// a630, gfx1100, gfx1200, gfx1201, webgpu, opencl or cuda
    #[arg(short, long)]
    target: Target,
    /// The file to write
    #[arg(short, long, value_name = "F.hcq")]
    output: PathBuf,
    /// Store these inputs, and the outputs that another runtime gave for them, for `hcq verify`
    #[arg(long, num_args = 2, value_names = ["I.npz", "O.npz"], action = clap::ArgAction::Set)]
    sample: Vec<PathBuf>,
    /// Write openpilot's chunks of 45 MiB, and their manifest
    #[arg(long)]
    chunk: bool,
}

pub fn run(args: Args) -> Result<()> {
    let real = |path: &PathBuf| fs::canonicalize(path).ok();
    let is_source = real(&args.output).is_some_and(|output| Some(output) == real(&args.model.model));
    ensure!(
        !is_source || FileKind::of(&args.output)? == FileKind::Recording,
        "{} is the model itself",
        args.output.display()
    );
    let sample: Vec<_> = args.sample.iter().map(|path| Npz::read(path)).collect::<Result<_>>()?;
    let mut recording = args.model.recording(args.target, sample.first().unwrap_or(&Npz::default()))?;
    if let [inputs, outputs] = &sample[..] {
        add_sample(&mut recording, inputs, outputs).context("the sample does not fit the model")?;
    }
    Ok(if args.chunk { recording.save_chunked(&args.output) } else { recording.save(&args.output) }?)
}

fn add_sample(recording: &mut Recording, inputs: &Npz, outputs: &Npz) -> Result<()> {
    let next =
        recording.states().map(|Port { name, ty }| Port { name: format!("{NEXT}{name}"), ty: ty.clone() });
    let ports: Vec<_> = recording.outputs().cloned().chain(next).collect();
    let own_name = |name: String| match recording.outputs().any(|port| port.name == name) {
        true => name,
        false => name[NEXT.len()..].into(),
    };
    let outputs = outputs.fit("output", &ports)?.into_iter().map(|(name, array)| (own_name(name), array));
    let bytes = |(name, array): (String, Array)| (name, array.bytes.into());
    let sample = Sample {
        inputs: inputs.inputs_of(recording)?.into_iter().map(bytes).collect(),
        outputs: outputs.map(bytes).collect(),
    };
    Ok(recording.set_sample(sample)?)
}
