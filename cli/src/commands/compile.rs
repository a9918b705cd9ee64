//! `hcq compile`

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hcq::{Device, Port, Recording, Sample, Target};
use hcq_model::{Array, FileKind, NEXT, Options, Tuning};

use crate::loading::ModelArgs;
use crate::npz::Npz;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// a630, gfx1100, gfx1200, gfx1201, webgpu, opencl or cuda
    #[arg(short, long, required_unless_present_any = ["tune", "device"])]
    target: Option<Target>,
    /// Time several plans for each kernel on a device, and keep the fastest
    #[arg(long)]
    tune: bool,
    /// Use all that this device offers, and tune on it [default with --tune: auto]
    #[arg(short, long)]
    device: Option<String>,
    /// The time to tune for
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "tune")]
    budget: u32,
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
    let device = args.device.as_deref().or(args.tune.then_some("auto")).map(Device::open).transpose()?;
    let target = args.target.or(device.as_ref().map(Device::target)).context("there is no target")?;
    if let Some(device) = device.as_ref().filter(|device| device.target() != target && !args.tune) {
        bail!("{} runs {}, not {target}", device.name(), device.target());
    }
    let extras = device.as_ref().map(|device| device.info().extras).unwrap_or_default();
    let budget = Duration::from_secs(args.budget.into());
    let options = Options {
        extras,
        tuning: device.filter(|_| args.tune).map(|device| Tuning { device, budget }),
        examples: sample.first().map(Npz::examples).unwrap_or_default(),
        ..args.model.options()?
    };
    let mut recording = hcq_model::recording(&args.model.model, target, &options)?;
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
