//! `hcq devices`

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use hcq::Target;
use hcq_model::Options;
use serde::Serialize;

use crate::report::Format;

const FIRMWARE: &str = "/lib/firmware/amdgpu";
/// The newest firmware file that each Radeon needs. Opening one names any other that is missing.
const RADEONS: [(Target, &str); 3] = [
    (Target::Gfx1100, "gc_11_0_0_imu"),
    (Target::Gfx1200, "gc_12_0_0_imu"),
    (Target::Gfx1201, "gc_12_0_1_imu"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Print the udev rule that gives access to the USB bridge
    #[arg(long, conflicts_with = "json")]
    udev_rule: bool,
    #[command(flatten)]
    format: Format,
}

/// The devices, and then the firmware and the compilers that they need.
#[derive(Serialize)]
pub struct Survey(Vec<Row>);

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    name: String,
    usable: bool,
    /// What it is, or why it is not usable.
    detail: String,
}

impl Survey {
    pub fn take() -> Self {
        let row = |kind, name: String, status: Result<String, String>| Row {
            kind,
            name,
            usable: status.is_ok(),
            detail: status.unwrap_or_else(|why| why),
        };
        let devices = hcq::devices().into_iter().map(|listing| row("device", listing.name, listing.status));
        let firmware = RADEONS.map(|(target, name)| {
            let is_there = ["bin", "bin.zst"]
                .iter()
                .any(|extension| Path::new(FIRMWARE).join(name).with_extension(extension).exists());
            let missing = format!(
                "{FIRMWARE} lacks {name}.bin; on Debian 12, install bookworm-backports' firmware-amd-graphics"
            );
            row(
                "firmware",
                target.to_string(),
                if is_there { Ok(format!("in {FIRMWARE}")) } else { Err(missing) },
            )
        });
        let compilers = [("adreno", Target::A630), ("radeon", Target::Gfx1200), ("cuda", Target::Cuda)].map(
            |(name, target)| {
                let status = hcq_model::find_compiler(target, &Options::from_env());
                row(
                    "compiler",
                    name.into(),
                    status.map(|()| "installed".into()).map_err(|error| error.to_string()),
                )
            },
        );
        Self(devices.chain(firmware).chain(compilers).collect())
    }
}

pub fn run(args: Args) -> Result<()> {
    Ok(if args.udev_rule {
        io::stdout().write_all(include_bytes!("../../70-hcq.rules"))
    } else {
        args.format.print(&Survey::take())
    }?)
}

impl fmt::Display for Survey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for rows in self.0.chunk_by(|a, b| a.kind == b.kind) {
            match rows[0].kind {
                "firmware" => writeln!(out, "\nFirmware, which a Radeon needs"),
                "compiler" => writeln!(out, "\nCompilers, which .onnx files need and .hcq files do not"),
                _ => Ok(()),
            }?;
            for Row { name, usable, detail, .. } in rows {
                writeln!(out, "{name:<13} {}{detail}", if *usable { "" } else { "not usable: " })?;
            }
        }
        Ok(())
    }
}
