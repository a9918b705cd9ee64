//! Prints results for people or for programs.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print(&self, report: &(impl Serialize + Display)) -> io::Result<()> {
        match self.json {
            true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(report)?),
            false => write!(io::stdout(), "{report}"),
        }
    }
}

/// In milliseconds, or 0 if there are no times.
pub fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    let rank = (times.len() * percent).div_ceil(100).checked_sub(1);
    rank.map_or(0.0, |rank| milliseconds(*times.select_nth_unstable(rank).1))
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
