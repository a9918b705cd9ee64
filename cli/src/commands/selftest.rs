//! `hcq selftest`

use std::fmt;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use hcq::conformance::{Outcome, Subject, cases};
use serde::Serialize;

use crate::loading::DeviceArgs;
use crate::report::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// A second device, for the tests that need two; a mock or WebGPU makes its own
    #[arg(long, value_name = "DEVICE")]
    peer: Option<String>,
    /// Run only the tests that have this in their name
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    device: String,
    passed: usize,
    failed: usize,
    skipped: usize,
    seconds: f64,
    tests: Vec<Test>,
}

#[derive(Serialize)]
struct Test {
    name: &'static str,
    result: &'static str,
    /// A measurement, or the reason for a failure or a skip.
    detail: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let chosen: Vec<_> = cases().filter(|case| case.name.contains(&args.only)).collect();
    ensure!(!chosen.is_empty(), "no test has {:?} in its name", args.only);
    let (start, mut tests) = (Instant::now(), Vec::new());
    let subject = Subject::open(&args.device.device, args.peer.as_deref())?;
    for case in chosen {
        let (result, detail) = match case.run(&subject) {
            Outcome::Passed(figure) => ("passed", figure),
            Outcome::Failed(reason) => ("failed", Some(reason)),
            Outcome::Skipped(reason) => ("skipped", Some(reason)),
        };
        if !args.format.json {
            let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            writeln!(io::stdout(), "{result:<8}{}{detail}", case.name)?;
        }
        tests.push(Test { name: case.name, result, detail });
    }
    let count = |result| tests.iter().filter(|test| test.result == result).count();
    let [passed, failed, skipped] = ["passed", "failed", "skipped"].map(count);
    let (device, seconds) = (subject.device().info().description.clone(), start.elapsed().as_secs_f64());
    args.format.print(&Report { device, passed, failed, skipped, seconds, tests })?;
    ensure!(failed == 0, "{failed} of the tests failed");
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, passed, failed, skipped, seconds, .. } = self;
        writeln!(out, "\n{passed} passed, {failed} failed, {skipped} skipped in {seconds:.1} s on {device}")
    }
}
