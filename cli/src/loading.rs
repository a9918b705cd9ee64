//! The options that say which model goes on which device, and the loading of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hcq::{Device, Recording};
use hcq_model::{Model, Options, Progress};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::npz::Npz;

/// Shorter work shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// A name from `hcq devices`, with any options after commas
    #[arg(short, long, default_value = "auto")]
    pub device: String,
}

impl DeviceArgs {
    pub fn open(&self) -> hcq::Result<Device> {
        Device::open(&self.device)
    }
}

#[derive(clap::Args)]
pub struct ModelArgs {
    /// An .onnx, .hcq or .thneed file, plain or in chunks
    pub model: PathBuf,
    /// Fix the open dimensions of an input
    #[arg(long = "shape", value_name = "NAME=1x3x224x224", value_parser = parse_shape)]
    shapes: Vec<(String, Vec<usize>)>,
    /// Store weights and activations in half precision
    #[arg(long)]
    fp16: bool,
    /// OpenCL C for a .thneed file's kernels, as a JSON object keyed by their names
    #[arg(long, value_name = "F.json")]
    sources: Option<PathBuf>,
    /// Neither read nor write the cache of compiled kernels
    #[arg(long)]
    no_cache: bool,
}

impl ModelArgs {
    /// Compiles the model for `device` and for `inputs`, or opens it if it is compiled.
    pub fn recording(&self, device: &Device, inputs: &Npz) -> Result<Recording> {
        let options = Options { examples: inputs.examples(), ..self.options()? };
        Ok(hcq_model::recording_for(device, &self.model, &options)?)
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options { fp16: self.fp16, ..options()? };
        options.cache.take_if(|_| self.no_cache);
        if let Some(path) = &self.sources {
            let read = || {
                Ok::<_, anyhow::Error>(serde_json::from_str(
                    fs::read_to_string(path)?.trim_start_matches('\u{feff}'),
                )?)
            };
            options.sources = read().with_context(|| path.display().to_string())?;
        }
        for (name, shape) in &self.shapes {
            ensure!(
                options.shapes.insert(name.clone(), shape.clone()).is_none(),
                "{name:?} is given two shapes"
            );
        }
        Ok(options)
    }
}

pub fn load(device: &Device, recording: &Recording) -> Result<Model> {
    Ok(Model::with_options(device, recording, &options()?)?)
}

/// The environment's options, with a progress bar that lasts as long as they do.
pub fn options() -> Result<Options> {
    let style = ProgressStyle::with_template("{msg:>10} {wide_bar} {percent:>3}% {elapsed}")?;
    let (start, bar) =
        (Instant::now(), ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear));
    let progress = move |Progress { stage, done, total }| {
        if bar.is_hidden() && start.elapsed() > PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.set_message(stage);
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let mut options = Options {
        progress: Some(Arc::new(progress)),
        watch: crate::interrupt::watch(),
        ..Options::from_env()
    };
    options.mesa.helper = match crate::ITSELF.get() {
        Some(words) => words.clone(),
        None => vec![env::current_exe().context("finding the hcq command itself")?.into()],
    };
    Ok(options)
}

/// A name may hold `=`, and a scalar has no dimensions.
fn parse_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, shape) = text.rsplit_once('=').ok_or("it has no `=`")?;
    let lengths = shape.trim().split_terminator(['x', 'X', ',']).map(str::trim);
    let lengths = lengths.map(|length| length.parse().map_err(|_| format!("{length:?} is not a length")));
    Ok((name.into(), lengths.collect::<Result<_, _>>()?))
}
