//! Ops as launches, and launches as a graph.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys;

use super::context::{Context, Current, Raw, check, made};
use super::memory::address;
use super::program::{Function, MAX_PARAMS, Module};
use crate::Result;
use crate::backend::{Argument, Op, Reuse};

/// The bytes that a workgroup of the copy kernel moves.
const COPY_GROUP: u64 = 4096;
/// Each launch of a phase has an edge from each of the phase before, so phases are cut to this many.
const MAX_PHASE: usize = 8;

/// The kernels of `builtin.ptx`.
pub(super) struct Builtins {
    copy: Function,
    timestamp: Function,
    _module: Module,
}

impl Builtins {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let module = Module::load(context, include_bytes!("builtin.ptx"))?;
        let (copy, timestamp) =
            (module.function(c"copy", [256, 1, 1])?, module.function(c"timestamp", [1; 3])?);
        Ok(Self { copy, timestamp, _module: module })
    }

    pub(super) fn copy(&self, target: u64, source: u64, size: u64) -> Launch<[u64; 3]> {
        let groups = [size.div_ceil(COPY_GROUP) as u32, 1, 1];
        Launch { function: self.copy, groups, arguments: [target, source, size] }
    }

    fn launch(&self, op: &Op) -> Option<Launch<Vec<u64>>> {
        let (function, groups, arguments) = match op {
            Op::Exec(exec) => {
                let arguments = exec.arguments.iter().map(|argument| match argument {
                    Argument::Memory(region) => address(region),
                    Argument::Scalar(bits) => u64::from(*bits),
                });
                (*exec.program.handle.get(), exec.groups, arguments.collect())
            }
            Op::Copy { target, source } => {
                let Launch { function, groups, arguments } =
                    self.copy(address(target), address(source), source.size);
                (function, groups, arguments.into())
            }
            Op::Timestamp(target) => (self.timestamp, [1; 3], vec![address(target)]),
            Op::Barrier | Op::MemoryBarrier => return None,
        };
        Some(Launch { function, groups, arguments })
    }
}

/// A scalar argument is the low half of its word.
pub(super) struct Launch<Arguments> {
    function: Function,
    groups: [u32; 3],
    arguments: Arguments,
}

impl<Arguments: AsRef<[u64]>> Launch<Arguments> {
    /// Calls `call` with the launch as the driver takes it. The driver copies the arguments.
    fn describe<T>(&self, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let pointer = |argument: &u64| ptr::from_ref(argument).cast_mut().cast::<c_void>();
        let mut pointers = [ptr::null_mut(); MAX_PARAMS];
        pointers
            .iter_mut()
            .zip(self.arguments.as_ref())
            .for_each(|(place, argument)| *place = pointer(argument));
        let (groups, workgroup) = (self.groups, self.function.workgroup);
        call(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.raw.0,
            gridDimX: groups[0],
            gridDimY: groups[1],
            gridDimZ: groups[2],
            blockDimX: workgroup[0],
            blockDimY: workgroup[1],
            blockDimZ: workgroup[2],
            sharedMemBytes: 0,
            kernelParams: pointers.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    pub(super) fn start(&self, context: &Context, _: &Current) -> Result<()> {
        let ([x, y, z], [width, height, depth]) = (self.groups, self.function.workgroup);
        check(self.describe(|&sys::CUDA_KERNEL_NODE_PARAMS { func, kernelParams, extra, .. }| {
            // SAFETY: the arguments were checked against the kernel, and what they name lives until it ends.
            unsafe {
                sys::cuLaunchKernel(
                    func,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    0,
                    context.stream.0,
                    kernelParams,
                    extra,
                )
            }
        }))
    }
}

pub(super) enum Batch {
    Once(Vec<Launch<Vec<u64>>>),
    Often(Graph),
}

pub(super) struct Graph {
    context: Arc<Context>,
    graph: Raw<sys::CUgraph>,
    executable: Raw<sys::CUgraphExec>,
    /// The node of each op. A barrier's is null.
    nodes: Vec<Raw<sys::CUgraphNode>>,
}

impl Batch {
    pub(super) fn new(context: &Arc<Context>, builtins: &Builtins, reuse: Reuse, ops: &[Op]) -> Result<Self> {
        let launches = ops.iter().map(|op| builtins.launch(op));
        Ok(match reuse {
            Reuse::Once => Self::Once(launches.flatten().collect()),
            Reuse::Often => Self::Often(Graph::new(context, ops, launches)?),
        })
    }

    pub(super) fn update(&mut self, builtins: &Builtins, op: &Op, index: usize) -> Result<()> {
        let (Self::Often(graph), Some(launch)) = (self, builtins.launch(op)) else {
            unreachable!("only the launches and copies of a bound queue change");
        };
        let (_current, node) = (graph.context.enter()?, graph.nodes[index].0);
        // SAFETY: the node is of this graph, and the parameters are whole.
        check(launch.describe(|params| unsafe {
            sys::cuGraphExecKernelNodeSetParams_v2(graph.executable.0, node, params)
        }))
    }

    pub(super) fn start(&self, context: &Context, current: &Current) -> Result<()> {
        match self {
            Self::Once(launches) => launches.iter().try_for_each(|launch| launch.start(context, current)),
            // SAFETY: what the graph names lives until it ends.
            Self::Often(graph) => check(unsafe { sys::cuGraphLaunch(graph.executable.0, context.stream.0) }),
        }
    }
}

impl Graph {
    fn new(
        context: &Arc<Context>,
        ops: &[Op],
        launches: impl Iterator<Item = Option<Launch<Vec<u64>>>>,
    ) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: it writes one handle.
        let raw = made(|graph| unsafe { sys::cuGraphCreate(graph, 0) })?;
        let mut graph = Self {
            context: context.clone(),
            graph: Raw(raw),
            executable: Raw(ptr::null_mut()),
            nodes: Vec::new(),
        };
        // A phase is a run of ops that may overlap.
        let (mut earlier, mut phase) = (0..0, 0..0);
        for (index, (op, launch)) in ops.iter().zip(launches).enumerate() {
            let Some(launch) = launch else {
                graph.nodes.push(Raw(ptr::null_mut()));
                continue;
            };
            let after_timestamp = ops[phase.clone()].iter().any(|op| matches!(op, Op::Timestamp(_)));
            if phase.end != index
                || phase.len() == MAX_PHASE
                || after_timestamp
                || matches!(op, Op::Timestamp(_))
            {
                (earlier, phase) = (phase, index..index);
            }
            graph.add(&launch, earlier.clone())?;
            phase.end += 1;
        }
        // SAFETY: it writes one handle.
        graph.executable.0 =
            made(|executable| unsafe { sys::cuGraphInstantiateWithFlags(executable, raw, 0) })?;
        Ok(graph)
    }

    /// Adds a launch after the nodes of these ops.
    fn add(&mut self, launch: &Launch<Vec<u64>>, after: Range<usize>) -> Result<()> {
        let add = |params: &_| {
            // SAFETY: it writes one handle, and the parameters are whole.
            made(|node| unsafe { sys::cuGraphAddKernelNode_v2(node, self.graph.0, ptr::null(), 0, params) })
        };
        let node = launch.describe(add)?;
        // Both the port and the type of an edge are 1 for "programmatic", and 0 for the default.
        let programmatic = u8::from(launch.function.waits_itself);
        let edge = sys::CUgraphEdgeData {
            from_port: programmatic,
            to_port: 0,
            type_: programmatic,
            reserved: [0; 5],
        };
        for from in &self.nodes[after] {
            // SAFETY: it reads one edge between two nodes of this graph.
            check(unsafe { sys::cuGraphAddDependencies_v2(self.graph.0, &from.0, &node, &edge, 1) })?;
        }
        self.nodes.push(Raw(node));
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: the handles are ours alone, and neither call waits for the GPU. A null one is only refused.
        unsafe {
            sys::cuGraphExecDestroy(self.executable.0);
            sys::cuGraphDestroy(self.graph.0);
        }
    }
}
