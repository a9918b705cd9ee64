//! `hcq drive`

mod source;
mod tally;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hcq::{Device, ModelFile};
use hcq_model::Options;
use hcq_model::camera::{BigModel, Controls, Fallback, Form, Matrix, Nv12, Picture, Runner, Settings, View};
use tally::Tally;

use crate::interrupt;
use crate::loading::{DeviceArgs, ModelArgs};
use crate::report::Format;

/// The focal length and the centre's row of the narrow and the wide model camera.
const MODEL_CAMERAS: [(f32, f32); 2] = [(910.0, 47.6), (455.0, 151.8)];
/// The focal lengths of the road cameras of a comma 3X and a comma four.
const FOCAL_LENGTHS: [[f32; 2]; 2] = [[2648.0, 567.0], [1141.5, 425.25]];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The policy that follows MODEL, if that is only a vision model
    #[arg(long, value_name = "MODEL")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
    /// A small model that answers while MODEL loads, and once it has failed; give it twice for a vision model and its policy
    #[arg(long, value_name = "MODEL")]
    fallback: Vec<PathBuf>,
    /// The device of that model
    #[arg(long, value_name = "DEVICE", default_value = "auto", requires = "fallback")]
    fallback_device: String,
    /// The device that warps [default: the fall-back's, else the model's]
    #[arg(long, value_name = "DEVICE")]
    warp_device: Option<String>,
    /// The time that MODEL has for a frame before the fall-back answers [default: 60]
    #[arg(long, value_name = "MS", requires = "fallback")]
    deadline: Option<u32>,
    /// Load MODEL again this long after it has failed
    #[arg(long, value_name = "SECONDS", requires = "fallback")]
    retry: Option<u32>,
    /// Wait for MODEL to load before the first frame
    #[arg(long, requires = "fallback")]
    wait: bool,
    #[command(flatten)]
    source: source::Args,
    /// Stop after so many, and repeat a file until then [default: at Ctrl-C, or at the end of a file]
    #[arg(long, value_name = "N")]
    frames: Option<u64>,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    let files = Vec::from_iter([args.model.model.clone()].into_iter().chain(args.policy.clone()));
    let (options, has_fallback) = (args.model.options()?, !args.fallback.is_empty());
    let (name, own_files) =
        if has_fallback { (&args.fallback_device, &args.fallback) } else { (&args.device.device, &files) };
    // A mistyped name must not pass for a GPU that has failed.
    files.iter().try_for_each(|file| ModelFile::open(file).map(drop))?;
    let device = Device::open(name)?;
    let parts = own_files.iter().map(|file| hcq_model::recording_for(&device, file, &options));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    let warp_device =
        args.warp_device.as_deref().filter(|warp| warp != name).map(Device::open).transpose()?;
    let options = Options { progress: None, ..options };
    let big = has_fallback.then(|| BigModel {
        frame_limit: args.deadline.map(|ms| Duration::from_millis(ms.into())),
        retry_after: args.retry.map(|seconds| Duration::from_secs(seconds.into())),
        ..BigModel::new(&args.device.device, files.clone(), options)
    });

    let form = Form::of(&parts)?;
    let mut source = args.source.open(form)?;
    let mut shot = source.next(false)?;
    let layout = shot.as_ref().context("there is no frame")?.layout;
    let mut runner =
        Runner::new(&device, &parts, Settings { layout, warp_device, big, watch: interrupt::watch() })?;
    let is_loading = |reason: Option<&Fallback>| matches!(reason, Some(Fallback::Loading));
    while args.wait && !interrupt::has_come() && is_loading(runner.wait_for_big(Duration::from_millis(100))) {
    }
    if source.is_live() {
        shot = source.next(false)?;
    }

    let (matrices, mut tally) = (uncalibrated(form, layout), Tally::new());
    let controls = Controls { traffic_convention: [1.0, 0.0], ..Controls::default() };
    let is_over = |tally: &Tally| interrupt::has_come() || Some(tally.summary.frames) == args.frames;
    let mut drive = || {
        while let Some(source::Shot { id, layout, memory }) = shot.take().filter(|_| !is_over(&tally)) {
            let views = [0, 1].map(|camera| View {
                picture: Picture::Shared(&memory[camera]),
                layout,
                matrix: matrices[camera],
            });
            let start = Instant::now();
            let answer = runner.run(&views[..form.cameras()], &controls)?;
            tally.add(id, &answer, start.elapsed());
            if !is_over(&tally) {
                shot = source.next(args.frames.is_some())?;
            }
        }
        anyhow::Ok(())
    };
    let outcome = drive();
    tally.summary.telemetry =
        runner.telemetry().or_else(|| device.telemetry(Duration::from_millis(100)).ok()?);
    args.format.print(&tally.finish())?;
    match (outcome, runner.wait_for_big(Duration::ZERO)) {
        (_, Some(Fallback::Failed(error))) if is_mistake(error) => bail!("the big model cannot run: {error}"),
        (Err(error), _) if !interrupt::has_come() => Err(error),
        _ => Ok(()),
    }
}

/// Whether the user, and not the hardware, is the cause.
fn is_mistake(error: &hcq_model::Error) -> bool {
    use hcq_model::Error::{Hcq, NotFinite};
    !matches!(error, Hcq(_) | NotFinite { .. })
        || matches!(error, Hcq(hcq::Error::Invalid(_) | hcq::Error::BadRecording(_)))
}

/// The matrices of cameras that look straight ahead.
fn uncalibrated(form: Form, Nv12 { width, height, .. }: Nv12) -> [Matrix; 2] {
    let ([width, height], is_four) = ([width as f32, height as f32], width < 1600);
    let centred = |zoom: f32, [x, y]: [f32; 2]| {
        [[zoom, 0.0, width / 2.0 - zoom * x], [0.0, zoom, height / 2.0 - zoom * y], [0.0, 0.0, 1.0]]
    };
    [0, 1].map(|camera| match (form, MODEL_CAMERAS[camera]) {
        (Form::Driving, (focal, row)) => {
            centred(FOCAL_LENGTHS[usize::from(is_four)][camera] / focal, [256.0, row])
        }
        (Form::DriverMonitoring, _) => centred(height / 960.0, [720.0, 480.0]),
    })
}
