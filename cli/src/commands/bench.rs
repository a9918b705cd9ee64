//! `hcq bench`

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ThreadTime;
use hcq::mock::{CountingAllocator, accounting};
use hcq::profile::{Detail, Profile, Profiler, Track};
use hcq::{DType, Device, Port, Replay};
use hcq_model::{Model, f16};
use serde::Serialize;

use crate::loading::{self, DeviceArgs, ModelArgs};
use crate::npz::Npz;
use crate::report::{Format, milliseconds, percentile};

/// Unless told, it runs as many frames as fit in this time.
const BUDGET: Duration = Duration::from_secs(2);
const MAX_FRAMES: usize = 10_000;
const MAX_PROFILED_FRAMES: usize = 20;
const SLOWEST_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    device: DeviceArgs,
    /// The frames to time, after one that warms up [default: as many as take 2 s]
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroUsize>,
    /// Inputs in place of random ones
    #[arg(short, long, value_name = "I.npz")]
    inputs: Option<PathBuf>,
    /// Write a Chrome trace of one frame, for Perfetto
    #[arg(long, value_name = "F.json")]
    trace: Option<PathBuf>,
    /// On a mock, count each kernel's instructions, memory traffic, registers and barriers in place of timing it
    #[arg(long, conflicts_with_all = ["frames", "trace"])]
    costs: bool,
    #[command(flatten)]
    format: Format,
}

/// Times of a frame are medians unless named otherwise, and counts are means.
#[derive(Serialize)]
struct Report {
    device: String,
    kernels: usize,
    load_ms: f64,
    first_result_ms: f64,
    open_usb_transfers: u64,
    frames: usize,
    frame_ms: f64,
    frame_ms_p99: f64,
    in_place_ms: f64,
    replay_ms: f64,
    device_ms: Option<f64>,
    host_cpu_us: f64,
    allocations: f64,
    ioctls: f64,
    usb_transfers: f64,
    usb_polls: f64,
    slowest_kernels: Vec<KernelTime>,
}

#[derive(Serialize)]
struct KernelTime {
    name: Arc<str>,
    ms: f64,
}

/// Inputs up, a replay, and outputs back.
struct Frame<'a> {
    replay: &'a mut Replay,
    inputs: Vec<(String, Vec<u8>)>,
    outputs: Vec<(String, Vec<u8>)>,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = args.inputs.as_deref().map(Npz::read).transpose()?.unwrap_or_default();
    let device = args.device.open()?;
    let (open_usb_transfers, start) = (device.counters().usb_transfers, Instant::now());
    let recording = args.model.recording(&device, &inputs)?;
    let mut model = loading::load(&device, &recording)?;
    let load_ms = milliseconds(start.elapsed());
    let mut frame = Frame::new(&mut model, inputs.inputs_of(&recording)?)?;
    let start = Instant::now();
    frame.run()?;
    let first_result_ms = load_ms + milliseconds(start.elapsed());
    if args.costs {
        let costs = device.costs_of(|| frame.run())?.context("only a mock counts costs")?;
        return Ok(args.format.print(&crate::costs::Report::new(costs, &recording, frame.replay))?);
    }

    let wanted = args.frames.map_or(MAX_FRAMES, NonZeroUsize::get);
    let mut times = Vec::with_capacity(wanted.min(MAX_FRAMES));
    accounting::start_timing();
    let (counters, mut allocations) = (device.counters(), 0);
    let (start, cpu, mock_cpu) = (Instant::now(), ThreadTime::now(), accounting::cpu_time());
    while times.len() < wanted && (args.frames.is_some() || times.is_empty() || start.elapsed() < BUDGET) {
        ensure!(!crate::interrupt::has_come(), hcq::Error::Cancelled);
        let (start, before) = (Instant::now(), CountingAllocator::count());
        frame.run()?;
        allocations += CountingAllocator::count() - before;
        times.push(start.elapsed());
    }
    let cpu = cpu.elapsed().saturating_sub(accounting::cpu_time() - mock_cpu);
    let (traffic, frames) = (device.counters() - counters, times.len());

    let in_place_ms = median_ms(frames.div_ceil(2), || frame.run_in_place())?;
    let replay_ms = median_ms(frames.div_ceil(2), || frame.replay.run())?;
    let (mut device_ms, mut slowest_kernels) = (None, Vec::new());
    if device.info().tick_ns.is_some() || args.trace.is_some() {
        let profiled = frames.div_ceil(10).min(MAX_PROFILED_FRAMES);
        let whole = (0..profiled).map(|_| {
            Ok(frame.profile(&device, Detail::Submissions)?.events.iter().map(|event| event.duration).sum())
        });
        device_ms = Some(percentile(&mut whole.collect::<Result<Vec<_>>>()?, 50));
        let profile = frame.profile(&device, Detail::Commands)?;
        let slowest = profile.totals(Track::Compute).into_iter().take(SLOWEST_SHOWN);
        slowest_kernels.extend(slowest.map(|(name, time)| KernelTime { name, ms: milliseconds(time) }));
        args.trace.iter().try_for_each(|path| profile.save(path))?;
    }
    let mean = |total: u64| total as f64 / frames as f64;
    Ok(args.format.print(&Report {
        device: device.info().description.clone(),
        kernels: recording.launches(),
        load_ms,
        first_result_ms,
        open_usb_transfers,
        frames,
        frame_ms: percentile(&mut times, 50),
        frame_ms_p99: percentile(&mut times, 99),
        in_place_ms,
        replay_ms,
        device_ms,
        host_cpu_us: mean(cpu.as_nanos() as u64) / 1e3,
        allocations: mean(allocations),
        ioctls: mean(traffic.ioctls),
        usb_transfers: mean(traffic.usb_transfers),
        usb_polls: mean(traffic.usb_polls),
        slowest_kernels,
    })?)
}

impl<'a> Frame<'a> {
    fn new(model: &'a mut Model, given: Vec<(String, hcq_model::Array)>) -> Result<Self> {
        given.iter().try_for_each(|(name, array)| model.set_array(name, array))?;
        let input = |port: &Port| {
            let given = given.iter().find(|(name, _)| *name == port.name);
            (port.name.clone(), given.map_or_else(|| random(port), |(_, array)| array.bytes.clone()))
        };
        let inputs = model.inputs().iter().filter(|port| !model.is_fixed(&port.name)).map(input).collect();
        let outputs =
            model.outputs().iter().map(|port| (port.name.clone(), vec![0; port.ty.size()])).collect();
        Ok(Self { replay: model.replay(), inputs, outputs })
    }

    fn run(&mut self) -> hcq::Result<()> {
        self.inputs.iter().try_for_each(|(name, bytes)| self.replay.set_input(name, bytes))?;
        self.finish()
    }

    fn run_in_place(&mut self) -> hcq::Result<()> {
        self.inputs.iter().try_for_each(|(name, _)| self.replay.input_in_place(name).map(drop))?;
        self.finish()
    }

    fn finish(&mut self) -> hcq::Result<()> {
        self.replay.run()?;
        self.outputs.iter_mut().try_for_each(|(name, bytes)| self.replay.read_output(name, bytes))
    }

    fn profile(&mut self, device: &Device, detail: Detail) -> hcq::Result<Profile> {
        let profiler = Profiler::start(&[device], detail)?;
        self.run().and_then(|()| profiler.finish())
    }
}

fn median_ms(runs: usize, mut work: impl FnMut() -> hcq::Result<()>) -> Result<f64> {
    let time = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    };
    Ok(percentile(&mut (0..runs).map(time).collect::<Result<Vec<_>, _>>()?, 50))
}

/// Wide integers are zero, since they may be indices.
fn random(Port { ty, .. }: &Port) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(0);
    let elements = (0..ty.elements()).map(|_| match ty.dtype {
        DType::F32 => random.f32().to_bits().into(),
        DType::F16 => f16::from_f32(random.f32()).to_bits().into(),
        DType::U8 | DType::I8 => random.u64(..),
        DType::Bool => random.u64(..2),
        DType::I32 | DType::I64 => 0,
    });
    elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.dtype.size())).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            device, kernels, load_ms, frames, frame_ms, frame_ms_p99, host_cpu_us, allocations, ..
        } = self;
        writeln!(out, "{device}\n{kernels} kernels, loaded in {load_ms:.1} ms; {frames} frames\n")?;
        writeln!(out, "frame   {frame_ms:.3} ms (99th percentile {frame_ms_p99:.3} ms)")?;
        writeln!(out, "        {:.3} ms with the inputs already in host buffers", self.in_place_ms)?;
        writeln!(out, "replay  {:.3} ms", self.replay_ms)?;
        self.device_ms.iter().try_for_each(|ms| writeln!(out, "device  {ms:.3} ms"))?;
        writeln!(out, "host    {host_cpu_us:.1} us of CPU, {allocations:.1} allocations")?;
        let Self { ioctls, usb_transfers, usb_polls, open_usb_transfers, .. } = *self;
        if ioctls > 0.0 {
            writeln!(out, "kgsl    {ioctls:.1} ioctls")?;
        }
        if open_usb_transfers > 0 {
            writeln!(
                out,
                "USB     {usb_transfers:.1} transfers, {usb_polls:.1} for repeated polls; {open_usb_transfers} to open"
            )?;
        }
        if !self.slowest_kernels.is_empty() {
            writeln!(out, "\nslowest kernels, each run alone")?;
        }
        self.slowest_kernels
            .iter()
            .try_for_each(|KernelTime { name, ms }| writeln!(out, "{ms:>10.3} ms  {}", name.escape_debug()))
    }
}
