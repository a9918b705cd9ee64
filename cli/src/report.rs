//! Prints results for people or for programs.

use std::fmt::Display;
use std::io::{self, Write};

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
