//! `hcq selftest`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use anyhow::{Result, ensure};
use hcq::conformance::{Case, Outcome, Subject, cases};
use serde::Serialize;

use super::devices::Survey;
use crate::loading::DeviceArgs;
use crate::report::Format;
use crate::{interrupt, logging};

const OPENING: &str = "open";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// A second device, for the tests that need two; any but an Adreno or a Radeon makes its own
    #[arg(long, value_name = "DEVICE")]
    peer: Option<String>,
    /// Run only the tests that have this in their name
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// Write versions, results and the last transfers or ioctls here, anew before each step
    #[arg(long, value_name = "F.json")]
    report: Option<PathBuf>,
    /// Give up on a step after so long
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    patience: u32,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Results {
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

/// It has no host name, user name or serial number.
#[derive(Serialize)]
struct Report<'a> {
    hcq: &'static str,
    system: String,
    survey: &'a Survey,
    #[serde(flatten)]
    results: &'a Results,
    /// The step that had not ended when this was written.
    running: Option<&'static str>,
    /// Up to the first failure, or else up to now.
    last_traffic: &'a [String],
}

/// The end of a step: its outcome, and the traffic up to then.
type Ended = (Outcome, Vec<String>);

/// The steps run on a thread of their own, so that one which never returns is reported too.
fn run_steps(device: &str, peer: Option<&str>, chosen: &[Case], ended: &Sender<Ended>) {
    let report = |outcome| ended.send((outcome, logging::last_traffic())).is_ok();
    match Subject::open(device, peer) {
        Err(error) => _ = report(error.into()),
        Ok(subject) => {
            report(Outcome::Passed(Some(subject.device().info().description.clone())));
            _ = chosen.iter().all(|case| !interrupt::has_come() && report(case.run(&subject)));
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let chosen: Vec<_> = cases().filter(|case| case.name.contains(&args.only)).collect();
    ensure!(!chosen.is_empty(), "no test has {:?} in its name", args.only);
    let survey = args.report.is_some().then(Survey::take).inspect(|_| logging::remember_traffic());
    let (start, mut results, mut traffic) = (Instant::now(), Results::default(), Vec::new());
    let save =
        |results: &Results, running, last_traffic: &[String]| match args.report.as_ref().zip(survey.as_ref())
        {
            Some((path, survey)) => save(
                path,
                &Report {
                    hcq: env!("CARGO_PKG_VERSION"),
                    system: system(),
                    survey,
                    results,
                    running,
                    last_traffic,
                },
            ),
            None => Ok(()),
        };
    save(&results, Some(OPENING), &traffic)?;

    let (names, (ended, steps)) =
        (Vec::from_iter([OPENING].into_iter().chain(chosen.iter().map(|case| case.name))), mpsc::channel());
    let (device, peer, patience) =
        (args.device.device.clone(), args.peer.clone(), Duration::from_secs(args.patience.into()));
    thread::spawn(move || run_steps(&device, peer.as_deref(), &chosen, &ended));
    let mut stopped = None;
    for (number, &name) in names.iter().enumerate() {
        let (outcome, lines) = steps.recv_timeout(patience).unwrap_or_else(|_| {
            let reason = stopped.insert(format!("{name} did not end within {patience:?}"));
            (Outcome::Failed(reason.clone()), logging::last_traffic())
        });
        ensure!(!interrupt::has_come(), hcq::Error::Cancelled);
        if results.failed == 0 {
            traffic = lines;
        }
        match (name, outcome) {
            (OPENING, Outcome::Passed(description)) => results.device = description.unwrap_or_default(),
            (_, outcome) => results.add(name, outcome, !args.format.json)?,
        }
        stopped =
            stopped.or_else(|| results.tests.first().filter(|test| test.name == OPENING)?.detail.clone());
        results.seconds = start.elapsed().as_secs_f64();
        save(&results, names.get(number + 1).copied().filter(|_| stopped.is_none()), &traffic)?;
        if stopped.is_some() {
            break;
        }
    }
    args.format.print(&results)?;
    if let Some(reason) = stopped {
        anyhow::bail!(reason);
    }
    // The thread closes the devices before it ends.
    _ = steps.recv_timeout(patience);
    ensure!(results.failed == 0, "{} of the tests failed", results.failed);
    Ok(())
}

fn system() -> String {
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!("{} {} {}", env::consts::OS, kernel.trim(), env::consts::ARCH)
}

fn save(path: &PathBuf, report: &Report<'_>) -> Result<()> {
    let mut text = serde_json::to_string_pretty(report)?;
    if let Some(home) = env::home_dir().filter(|home| home.parent().is_some()) {
        text = text.replace(&*home.to_string_lossy(), "~");
    }
    Ok(hcq::write_whole(path, |file| writeln!(file, "{text}"))?)
}

impl Results {
    fn add(&mut self, name: &'static str, outcome: Outcome, show: bool) -> io::Result<()> {
        let (result, count, detail) = match outcome {
            Outcome::Passed(figure) => ("passed", &mut self.passed, figure),
            Outcome::Failed(reason) => ("failed", &mut self.failed, Some(reason)),
            Outcome::Skipped(reason) => ("skipped", &mut self.skipped, Some(reason)),
        };
        *count += 1;
        if show {
            writeln!(
                io::stdout(),
                "{result:<8}{name}{}",
                detail.as_ref().map_or(String::new(), |detail| format!(": {detail}"))
            )?;
        }
        self.tests.push(Test { name, result, detail });
        Ok(())
    }
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, passed, failed, skipped, seconds, .. } = self;
        writeln!(out, "\n{passed} passed, {failed} failed, {skipped} skipped in {seconds:.1} s on {device}")
    }
}
