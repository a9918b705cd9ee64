//! `hcq devices`

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::report::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Devices(Vec<Row>);

#[derive(Serialize)]
struct Row {
    name: String,
    usable: bool,
    /// What it is, or why it is not usable.
    detail: String,
}

pub fn run(args: Args) -> Result<()> {
    let row = |hcq::Listing { name, status }| Row {
        name,
        usable: status.is_ok(),
        detail: status.unwrap_or_else(|why| why),
    };
    Ok(args.format.print(&Devices(hcq::devices().into_iter().map(row).collect()))?)
}

impl fmt::Display for Devices {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Row { name, usable, detail }| {
            writeln!(out, "{name:<13} {}{detail}", if *usable { "" } else { "not usable: " })
        })
    }
}
