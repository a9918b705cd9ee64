//! The `hcq` command.

mod accuracy;
mod commands;
mod loading;
mod npz;
mod report;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// `hcq bench` reports the allocations of a frame.
#[global_allocator]
static ALLOCATOR: hcq::mock::CountingAllocator = hcq::mock::CountingAllocator;

/// Runs models on GPUs through hardware command queues.
#[derive(Parser)]
#[command(name = "hcq", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  hcq demo
  hcq compile model.onnx --target gfx1200 --fp16 -o model.hcq
  hcq run model.hcq --device mock:gfx1200 --inputs in.npz --outputs out.npz
  hcq bench model.onnx --device webgpu --trace trace.json";

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("error,hcq=warn")).init();
    Cli::parse().command.run().unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
