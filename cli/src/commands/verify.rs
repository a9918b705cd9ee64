//! `hcq verify`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hcq::Recording;
use hcq_model::FileKind;

use crate::accuracy::Accuracy;
use crate::loading::{self, DeviceArgs};
use crate::report::Format;

#[derive(clap::Args)]
pub struct Args {
    /// An .hcq file that carries a sample
    model: PathBuf,
    #[command(flatten)]
    device: DeviceArgs,
    /// The largest relative L2 error of an output [default: 1e-4, or 5e-3 in half precision]
    #[arg(long)]
    limit: Option<f64>,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    let no_reference =
        format!("{} has no reference: `hcq compile --sample` stores one", args.model.display());
    ensure!(FileKind::of(&args.model)? == FileKind::Recording, no_reference);
    let recording = Recording::load(&args.model)?;
    ensure!(recording.sample().is_some(), no_reference);
    let mut model = loading::load(&args.device.open()?, &recording)?;
    let accuracy = Accuracy::measure(&mut model, &recording, args.limit)?;
    args.format.print(&accuracy)?;
    ensure!(accuracy.passed, "the outputs differ from the reference");
    Ok(())
}
