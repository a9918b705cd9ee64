//! `hcq demo`

use std::io::{self, Write};

use anyhow::{Result, ensure};
use hcq::{Counters, Device, Recording};
use hcq_model::Model;

use crate::accuracy::Accuracy;

/// `demo/build` makes these from `demo/model.py`.
const RECORDINGS: [(&str, &[u8]); 2] = [
    ("mock:a630", include_bytes!("../../demo/a630.hcq")),
    ("mock:gfx1200", include_bytes!("../../demo/gfx1200.hcq")),
];

pub fn run() -> Result<()> {
    let mut out = io::stdout();
    writeln!(
        out,
        "A small convolutional network, through the real drivers, on mock GPUs that run its machine code."
    )?;
    for (name, bytes) in RECORDINGS {
        let (device, recording) = (Device::open(name)?, Recording::read_from(bytes)?);
        writeln!(out, "\n{name}: {}", device.info().description)?;
        let mut model = Model::new(&device, &recording)?;
        let before = device.counters();
        let accuracy = Accuracy::measure(&mut model, &recording, None)?;
        let traffic = match device.counters() - before {
            Counters { usb_transfers: 0, ioctls, .. } => format!("{ioctls} ioctls"),
            Counters { usb_transfers, .. } => format!("{usb_transfers} USB transfers"),
        };
        writeln!(
            out,
            "  one frame: inputs up, {} kernels and outputs back in {traffic}",
            recording.launches()
        )?;
        let error = accuracy.outputs.iter().map(|output| output.error).fold(0.0, f64::max);
        ensure!(accuracy.passed, "the outputs differ from onnxruntime's by {error:.1e}");
        writeln!(
            out,
            "  ok: the outputs differ from onnxruntime's by {error:.1e} (limit {:e})",
            accuracy.limit
        )?;
    }
    Ok(())
}
