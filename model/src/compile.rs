//! From an ONNX model to a recording.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use hcq::{DType, ModelFile, Recording, RecordingBuilder, Span, Target};

use crate::graph::{Form, Id, MAX_ELEMENTS};
use crate::kernel::{Generator, Launch, Layout, Machine, Schedule, Storage, Stored, order};
use crate::lower::{Program, lower};
use crate::onnx::Onnx;
use crate::target::Compiler;
use crate::tune::{Tuning, tune};
use crate::{Error, Options, Result, thneed};

/// The key of the metadata that holds the values of fixed inputs, as JSON.
pub const FIXED_INPUTS: &str = "hcq.fixed_inputs";
/// The key of the metadata that is present if any weight or activation is stored in half precision.
pub const HALF_PRECISION: &str = "hcq.half_precision";

/// The key of the metadata that says where a recording was tuned, and what was chosen.
const TUNING: &str = "hcq.tuning";
/// A larger result is not computed before its turn.
const MAX_EARLY_ELEMENTS: usize = 1 << 17;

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
    let results = program.states.iter().flat_map(|state| [state.next, state.update]);
    let schedule =
        Schedule::new(&program.nodes, program.outputs.iter().map(|output| output.1).chain(results));
    let storage = storage(&mut program, &schedule, options.fp16)?;

    let graph = Stored { nodes: &program.nodes, storage: &storage };
    let generator = Generator { graph, machine: Machine::of(target), lowered: options.fp16 };
    let (steps, ranks) = steps(&program, &schedule, &generator, &compiler, options)?;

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
    for Step { root, launch } in &steps {
        let span = |&(id, layout): &(Id, Layout)| {
            *spans.entry((id, layout)).or_insert_with(|| match generator.constant(id, layout) {
                Some(bytes) => builder.constant(bytes),
                None => builder.scratch(
                    (program.nodes[id].count() * storage[id].expect("it is stored").0.size()) as u64,
                ),
            })
        };
        let arguments: Vec<_> = launch.arguments.iter().map(span).collect();
        let main = schedule.kernels[root].reductions.last().unwrap_or(root);
        let origin = program.nodes[*main].origin.map(|origin| program.origins[origin]);
        let label = origin.map_or("copy".into(), |node| format!("{} {}", node.op_type, node.label()));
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

/// The kernel that stores a node.
struct Step {
    root: Id,
    launch: Launch,
}

/// The kernels in the order in which they run, and the rank of the plan that tuning chose for each distinct one.
fn steps(
    program: &Program,
    schedule: &Schedule,
    generator: &Generator,
    compiler: &Compiler,
    options: &Options,
) -> Result<(Vec<Step>, Vec<usize>)> {
    let generate = |root: Id, rank| generator.generate(root, &schedule.kernels[&root], rank);
    let mut steps = Vec::new();
    for (done, &root) in
        schedule.kernels.keys().enumerate().filter(|&(_, &root)| program.nodes[root].count() > 0)
    {
        options.watch.check("a model to compile")?;
        options.report("generating", done, schedule.kernels.len());
        steps.push(Step { root, launch: generate(root, 0).expect("there is always a plan") });
    }
    let mut ranks = Vec::new();
    if let Some(tuning) = &options.tuning {
        let (mut numbers, mut roots) = (HashMap::new(), Vec::new());
        let number = |Step { root, launch }: &Step| {
            *numbers.entry((launch.kernel.clone(), launch.groups)).or_insert_with(|| {
                roots.push(*root);
                roots.len() - 1
            })
        };
        let numbers: Vec<_> = steps.iter().map(number).collect();
        ranks = tune(tuning, roots.len(), |number, rank| generate(roots[number], rank), compiler, options)?;
        for (step, number) in steps.iter_mut().zip(numbers) {
            generate(step.root, ranks[number]).into_iter().for_each(|launch| step.launch = launch);
        }
    }
    let updates: HashSet<_> = program.states.iter().map(|state| state.update).collect();
    let phases = order::phases(steps.iter().map(|&Step { root, ref launch }| order::Task {
        writes: root,
        reads: launch.arguments[1..].iter().map(|(id, _)| *id).collect(),
        stays: program.nodes[root].count() > MAX_EARLY_ELEMENTS,
        is_update: updates.contains(&root),
    }));
    let mut phased: Vec<_> = phases.into_iter().zip(steps).collect();
    phased.sort_by_key(|(phase, _)| *phase);
    Ok((phased.into_iter().map(|(_, step)| step).collect(), ranks))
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
