//! From an ONNX model to a recording.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use hcq::{DType, Device, ModelFile, Recording, RecordingBuilder, Span, Target};

use crate::graph::{Form, Id, MAX_ELEMENTS};
use crate::kernel::{Generator, Layout, Machine, Schedule, Storage, Stored};
use crate::lower::{Program, lower};
use crate::onnx::Onnx;
use crate::steps::{Step, steps};
use crate::target::Compiler;
use crate::tune::Tuning;
use crate::{Error, Options, Result, thneed};

/// The key of the metadata that holds the values of fixed inputs, as JSON.
pub const FIXED_INPUTS: &str = "hcq.fixed_inputs";
/// The key of the metadata that is present if any weight or activation is stored in half precision.
pub const HALF_PRECISION: &str = "hcq.half_precision";

/// The key of the metadata that says where a recording was tuned, and what was chosen.
const TUNING: &str = "hcq.tuning";

/// Compiles an ONNX file. It needs no GPU.
pub fn compile(path: impl AsRef<Path>, target: Target, options: &Options) -> Result<Recording> {
    options.report("reading", 0, 1);
    translate(&Onnx::read(path.as_ref())?, target, options)
}

/// Compiles an ONNX model that is in memory, and so has no files of weights beside it.
pub fn compile_bytes(onnx: impl Into<Vec<u8>>, target: Target, options: &Options) -> Result<Recording> {
    translate(&Onnx::parse(onnx.into(), Vec::new())?, target, options)
}

/// Fails, with the way to install it, if the kernel compiler for a target is missing.
pub fn find_compiler(target: Target, options: &Options) -> Result<()> {
    Compiler::find(target, options).map(drop)
}

/// The kinds of model file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// An `.onnx` file, or anything that is not one of the others.
    Onnx,
    /// An `.hcq` file.
    Recording,
    /// A `.thneed` file.
    Thneed,
}

impl FileKind {
    /// Goes by a file's first bytes.
    pub fn of(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut start) = (path.as_ref(), Vec::new());
        ModelFile::open(path)?.take(64).read_to_end(&mut start).map_err(Error::file(path))?;
        Ok(match &start {
            start if Recording::has_magic(start) => Self::Recording,
            start if thneed::is_thneed(start) => Self::Thneed,
            _ => Self::Onnx,
        })
    }
}

/// Loads a saved recording, converts a `.thneed` file, or compiles an ONNX file for `target`.
pub fn recording(path: impl AsRef<Path>, target: Target, options: &Options) -> Result<Recording> {
    match FileKind::of(&path)? {
        FileKind::Onnx => return compile(path, target, options),
        FileKind::Thneed => return thneed::import(path.as_ref(), target, options),
        FileKind::Recording => {}
    }
    options.report("reading", 0, 1);
    let recording = Recording::load(&path)?;
    check_compiled(path.as_ref(), &recording, target, options).map_err(Error::Invalid)?;
    Ok(recording)
}

/// As [`recording`], with all that one device offers.
pub fn recording_for(device: &Device, path: impl AsRef<Path>, options: &Options) -> Result<Recording> {
    recording(path, device.target(), &Options { extras: device.info().extras, ..options.clone() })
}

/// Refuses options that come too late for a compiled model.
fn check_compiled(
    path: &Path,
    recording: &Recording,
    target: Target,
    options: &Options,
) -> Result<(), String> {
    let (path, own) = (path.display(), recording.targets()[0]);
    if own != target {
        return Err(format!("{path} was compiled for {own}, not for {target}"));
    }
    if options.fp16 {
        log::warn!("{path} is already compiled, so fp16 has no effect");
    }
    options.shapes.iter().try_for_each(|(name, shape)| {
        match recording.inputs().chain(recording.states()).find(|port| port.name == *name) {
            Some(port) if port.ty.shape == *shape => Ok(()),
            Some(port) => Err(format!("{path} was compiled with {name:?} as {}", port.ty)),
            None => Err(format!("{path} has no input {name:?}")),
        }
    })
}

fn translate(onnx: &Onnx, target: Target, options: &Options) -> Result<Recording> {
    if let Some(Tuning { device, .. }) =
        options.tuning.as_ref().filter(|tuning| tuning.device.target() != target)
    {
        return Err(Error::Invalid(format!(
            "{} runs {}, so it cannot tune for {target}",
            device.name(),
            device.target()
        )));
    }
    let mut program = lower(onnx, options)?;
    let compiler = Compiler::find(target, options)?;
    options.report("reading", 1, 1);
    let schedule = Schedule::new(&program.nodes, program.results());
    let storage = storage(&mut program, &schedule, options.fp16)?;

    let graph = Stored { nodes: &program.nodes, storage: &storage };
    let generator = Generator {
        graph,
        schedule: &schedule,
        machine: Machine::of(target, options.extras),
        lowered: options.fp16,
    };
    let (steps, ranks) = steps(&program, &generator, &compiler, options)?;

    let (mut numbers, mut kernels) = (HashMap::new(), Vec::new());
    for Step { launch, .. } in &steps {
        numbers.entry(&launch.kernel).or_insert_with(|| {
            kernels.push(launch.kernel.clone());
            kernels.len() - 1
        });
    }
    let kernels = compiler.compile(&kernels, options)?;

    let mut builder = RecordingBuilder::new(target);
    let mut spans = ports(&mut builder, &program);
    for Step { roots, launch } in &steps {
        let span = |&(id, layout): &(Id, Layout)| {
            *spans.entry((id, layout)).or_insert_with(|| match generator.constant(id, layout) {
                Some(bytes) => builder.constant(bytes),
                None => builder.scratch(
                    (program.nodes[id].count() * storage[id].expect("it is stored").0.size()) as u64,
                ),
            })
        };
        let arguments: Vec<_> = launch.arguments.iter().map(span).collect();
        let label = |root: &Id| {
            let main = schedule.kernels[root].reductions.last().unwrap_or(root);
            let origin = program.nodes[*main].origin.map(|origin| program.origins[origin]);
            origin.map_or("copy".into(), |node| format!("{} {}", node.op_type, node.label()))
        };
        let label = Vec::from_iter(roots.iter().map(label)).join(", ");
        log::debug!("{label:?}: {}", launch.design);
        builder.exec(label, &kernels[numbers[&launch.kernel]], launch.groups, arguments);
    }
    let mut recording = builder.finish()?;
    recording.metadata = onnx.metadata.clone();
    recording.metadata.retain(|key, _| !key.starts_with("hcq."));
    if storage.iter().flatten().any(|storage| storage.0 == DType::F16) {
        recording.metadata.insert(HALF_PRECISION.into(), String::new());
    }
    if let Some(Tuning { device, .. }) = &options.tuning {
        let choices = serde_json::json!({ "device": device.info().description, "ranks": ranks });
        recording.metadata.insert(TUNING.into(), choices.to_string());
    }
    if !program.fixed.is_empty() {
        let fixed = serde_json::to_string(&program.fixed).expect("arrays are plain data");
        recording.metadata.insert(FIXED_INPUTS.into(), fixed);
    }
    Ok(recording)
}

/// The type in memory of each node that is there.
fn storage(program: &mut Program, schedule: &Schedule, fp16: bool) -> Result<Vec<Option<Storage>>> {
    let mut storage = vec![None; program.nodes.len()];
    for (id, node) in program.nodes.iter_mut().enumerate().filter(|&(id, _)| schedule.live[id]) {
        Storage::halve_constant(node, fp16);
        if schedule.kernels.contains_key(&id) || matches!(node.form, Form::Data(_)) {
            storage[id] = Some(Storage::internal(node));
        }
        if let (Some(_), Some(origin), true) = (storage[id], node.origin, node.count() > MAX_ELEMENTS) {
            let problem = format!(
                "a step of it has the shape {:?}, past the limit of {MAX_ELEMENTS} elements",
                node.shape
            );
            return Err(program.origins[origin].error(problem));
        }
    }
    let states = program.states.iter().flat_map(|state| [state.input, state.next, state.update]);
    for id in program.inputs.iter().chain(&program.outputs).map(|port| port.1).chain(states) {
        storage[id] = Some(Storage(program.nodes[id].dtype));
    }
    Ok(storage)
}

/// Declares the inputs, outputs and states.
fn ports(builder: &mut RecordingBuilder, program: &Program) -> HashMap<(Id, Layout), Span> {
    let mut spans = Vec::new();
    spans.extend(program.inputs.iter().map(|(port, id)| (*id, builder.input(&port.name, port.ty.clone()))));
    spans.extend(program.outputs.iter().map(|(port, id)| (*id, builder.output(&port.name, port.ty.clone()))));
    for state in &program.states {
        let span = builder.state(&state.port.name, state.port.ty.clone());
        spans.extend([(state.input, span), (state.update, span)]);
    }
    spans.into_iter().map(|(id, span)| ((id, Layout::of(&program.nodes[id])), span)).collect()
}
