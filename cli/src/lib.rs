//! The `hcq` command, for its binary and for the Python package.

mod accuracy;
mod commands;
mod costs;
mod interrupt;
mod loading;
mod logging;
mod npz;
mod report;

use std::ffi::OsString;
use std::io;
use std::sync::OnceLock;

use clap::Parser;
pub use logging::start_log;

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
  hcq bench model.onnx --device webgpu --trace trace.json
  hcq drive big.hcq --device amd --fallback small.hcq --fallback-device kgsl --camera camerad";

/// The words that start this command again, if its executable alone does not.
static ITSELF: OnceLock<Vec<OsString>> = OnceLock::new();

/// Runs the command, and gives its exit status. `arguments` follow its name.
///
/// `itself` starts it again, where it runs inside another program, such as `python -m hcq`.
pub fn main(arguments: impl IntoIterator<Item = OsString>, itself: Option<Vec<OsString>>) -> u8 {
    if let Some(words) = itself {
        ITSELF.get_or_init(|| words);
    }
    start_log();
    Cli::parse_from(["hcq".into()].into_iter().chain(arguments)).command.run().unwrap_or_else(|error| {
        if interrupt::has_come() {
            return interrupt::STATUS;
        }
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        1
    })
}
