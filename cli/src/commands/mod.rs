//! One module for each subcommand.

mod bench;
mod compile;
mod demo;
mod devices;
mod drive;
mod inspect;
#[cfg(target_os = "linux")]
mod mock;
mod run;
mod selftest;
mod verify;

use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Subcommand};

#[derive(Subcommand)]
pub enum Command {
    /// Replay a small bundled model on both mock GPUs, and check it
    Demo,
    /// List the devices, and why any backend cannot be used
    Devices(devices::Args),
    /// Compile a model to an .hcq file; no GPU is needed
    #[command(
        after_help = "Examples:\n  hcq compile model.onnx --target a630 --fp16 -o model.hcq\n  hcq compile model.onnx --tune --device cuda --fp16 -o model.hcq"
    )]
    Compile(compile::Args),
    /// Run one inference
    #[command(after_help = "Examples:\n  hcq run model.onnx --inputs in.npz --outputs out.npz")]
    Run(run::Args),
    /// Time a model, and count what a frame costs the host
    #[command(
        after_help = "Examples:\n  hcq bench model.hcq --trace trace.json\n  hcq bench model.onnx --device mock:gfx1200 --costs"
    )]
    Bench(bench::Args),
    /// Show what a model file holds
    Inspect(inspect::Args),
    /// Replay a recording's sample, and give the error of each output
    Verify(verify::Args),
    /// Run a camera model at 20 Hz, as openpilot's modeld does
    #[command(
        after_help = "Examples:\n  hcq drive model.hcq --frames 200\n  hcq drive big.hcq --device amd --fallback small.hcq --fallback-device kgsl --camera camerad"
    )]
    Drive(drive::Args),
    /// Run the conformance suite on a device
    #[command(after_help = "Examples:\n  hcq selftest --device amd --report report.json")]
    Selftest(selftest::Args),
    /// Run another program with a mock in place of the hardware
    #[cfg(target_os = "linux")]
    Mock(mock::Args),
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = hcq_model::MESA_SUBCOMMAND, hide = true)]
    Mesa,
}

impl Command {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        if matches!(
            self,
            Self::Compile(_)
                | Self::Run(_)
                | Self::Bench(_)
                | Self::Verify(_)
                | Self::Drive(_)
                | Self::Selftest(_)
        ) {
            crate::interrupt::listen()?;
        }
        let result = match self {
            Self::Demo => demo::run(),
            Self::Devices(args) => devices::run(args),
            Self::Compile(args) => compile::run(args),
            Self::Run(args) => run::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Drive(args) => drive::run(args),
            Self::Selftest(args) => selftest::run(args),
            #[cfg(target_os = "linux")]
            Self::Mock(args) => return mock::run(args),
            Self::Completions { shell } => completions(shell),
            Self::Mesa => Ok(hcq_model::serve_mesa()?),
        };
        result.map(|()| 0)
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "hcq", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
