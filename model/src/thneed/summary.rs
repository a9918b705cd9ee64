//! What a `.thneed` file holds, without converting it.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::file::File;
use crate::Result;

/// The interface and the launches of a `.thneed` file.
#[derive(Clone, Debug, Serialize)]
pub struct ThneedSummary {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    buffers: usize,
    images: usize,
    constant_bytes: usize,
    kernels: usize,
    launches: Vec<Launch>,
}

#[derive(Clone, Debug, Serialize)]
struct Port {
    name: String,
    bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
struct Launch {
    name: String,
    threads: Vec<u32>,
    workgroup: Vec<u32>,
    has_source: bool,
    binary_bytes: usize,
}

/// Reads a `.thneed` file, whatever GPU its binaries are for.
pub fn inspect_thneed(path: impl AsRef<Path>) -> Result<ThneedSummary> {
    let File { header, contents, binaries } = super::read(path.as_ref())?;
    let [inputs, outputs] = super::ports(&header)
        .map(|ports| ports.into_iter().map(|(name, port)| Port { name, bytes: port.size }).collect());
    let images = header.objects.iter().filter(|object| object.arg_type.starts_with("image")).count();
    let launches = header.kernels.iter().map(|launch| Launch {
        name: launch.name.clone(),
        threads: launch.global_work_size.clone(),
        workgroup: launch.local_work_size.clone(),
        has_source: header.programs.contains_key(&launch.name),
        binary_bytes: binaries.get(&launch.name).map_or(0, Vec::len),
    });
    Ok(ThneedSummary {
        inputs,
        outputs,
        buffers: header.objects.len() - images,
        images,
        constant_bytes: contents.iter().flatten().map(Vec::len).sum(),
        kernels: launches.len(),
        launches: launches.collect(),
    })
}

impl fmt::Display for ThneedSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernels, buffers, images, constant_bytes, .. } = self;
        writeln!(
            out,
            "thneed: {kernels} launches, {buffers} buffers, {images} images, {constant_bytes} bytes of weights"
        )?;
        for (role, ports) in [("input", &self.inputs), ("output", &self.outputs)] {
            ports
                .iter()
                .try_for_each(|Port { name, bytes }| writeln!(out, "{role:<9} {name:?} {bytes} bytes"))?;
        }
        self.launches.iter().try_for_each(|Launch { name, threads, workgroup, has_source, binary_bytes }| {
            let source = if *has_source { "source" } else { "no source" };
            writeln!(out, "launch    {name:?} {threads:?} threads in {workgroup:?}; {source}, {binary_bytes} bytes of binary")
        })
    }
}
