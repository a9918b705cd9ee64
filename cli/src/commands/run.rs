//! `hcq run`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::loading::{self, DeviceArgs, ModelArgs};
use crate::npz::{self, Npz};

/// The elements of each output that are printed.
const SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    device: DeviceArgs,
    /// The inputs and any states, keyed by name; they fix open dimensions
    #[arg(short, long, value_name = "I.npz")]
    inputs: Option<PathBuf>,
    /// Where every output goes; without it, the start of each is printed
    #[arg(short, long, value_name = "O.npz")]
    outputs: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = args.inputs.as_deref().map(Npz::read).transpose()?.unwrap_or_default();
    let device = args.device.open()?;
    let recording = args.model.recording(&device, &inputs)?;
    let inputs = inputs.inputs_of(&recording)?;
    let mut model = loading::load(&device, &recording)?;
    inputs.iter().try_for_each(|(name, array)| model.set_array(name, array))?;
    model.run()?;
    let outputs = model.arrays()?;
    if let Some(path) = &args.outputs {
        return Ok(npz::write(path, &outputs)?);
    }
    for (name, array) in outputs {
        let values = array.to_f32();
        let (shown, rest) = values.split_at(values.len().min(SHOWN));
        writeln!(
            io::stdout(),
            "{name:?} {} {shown:?}{}",
            array.ty,
            if rest.is_empty() { "" } else { " ..." }
        )?;
    }
    Ok(())
}
