//! The runner when its big GPU fails, and what a frame costs. `python/tests` holds its answers against numpy's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hcq::mock::CountingAllocator;
use hcq::mock::radeon::Radeon;
use hcq::{Device, Recording, SharedMemory, Target};
use hcq_model::camera::{BigModel, Controls, Fallback, Nv12, Picture, Runner, Settings, View};
use hcq_model::{Error, compile};
use hcq_test_support::{Outcome, Trial, model, trials};
use hcq_usb::{Transfer, Transport, TransportError};

use crate::bench::options;

const LAYOUT: Nv12 = Nv12::padded(256, 128);
const LONG: Duration = Duration::from_secs(300);

pub fn trials() -> Vec<Trial> {
    trials![
        every_frame_is_answered_wherever_the_radeon_is_unplugged,
        a_silent_bridge_holds_up_neither_a_frame_nor_a_load,
        silent_telemetry_costs_no_frame,
        the_big_model_comes_back_by_itself,
        a_frame_across_both_gpus_is_cheap,
    ]
}

/// A bridge that fails from some transfer on.
struct Cable {
    bridge: Box<dyn Transport>,
    plan: Arc<Plan>,
}

#[derive(Default)]
struct Plan {
    count: AtomicU64,
    /// 0 is never.
    fails_at: AtomicU64,
    /// Each transfer then takes its whole timeout. Otherwise the bridge is gone.
    is_silent: bool,
    /// Only the first request of a reading goes unanswered.
    ignores_telemetry: bool,
}

impl Transport for Cable {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        let count = self.plan.count.fetch_add(1, Relaxed) + 1;
        let has_failed = (1..=count).contains(&self.plan.fails_at.load(Relaxed));
        let is_reading = matches!(transfers, [Transfer::ControlIn { value: 0xB450, .. }]) && count > 100;
        if (has_failed && self.plan.is_silent) || (is_reading && self.plan.ignores_telemetry) {
            assert!(!is_reading || timeout < Duration::from_millis(50));
            thread::sleep(timeout);
            return Err(TransportError::TimedOut);
        }
        if has_failed { Err(TransportError::Unplugged) } else { self.bridge.transfer(transfers, timeout) }
    }

    fn pause(&mut self, duration: Duration) {
        self.bridge.pause(duration);
    }

    fn link_speed(&self) -> u32 {
        self.bridge.link_speed()
    }
}

struct Rig {
    adreno: Device,
    small: [Recording; 1],
    big: Recording,
    frames: Vec<SharedMemory>,
}

impl Rig {
    fn new() -> Outcome<Self> {
        let toy = |target| Ok(compile(model("toy.onnx")?, target, &options(target)?).unwrap());
        let frame = |seed| {
            let (memory, mut bytes) =
                (SharedMemory::new(LAYOUT.size() as u64).unwrap(), vec![0; LAYOUT.size()]);
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
            memory.write(0, &bytes).map(|()| memory).unwrap()
        };
        Ok(Self {
            adreno: Device::open("mock:a630").unwrap(),
            small: [toy(Target::A630)?],
            big: toy(Target::Gfx1200)?,
            frames: (0..3).map(frame).collect(),
        })
    }

    fn big(&self, plan: &Arc<Plan>) -> BigModel {
        let (plan, recording) = (plan.clone(), self.big.clone());
        let big = BigModel::opened_by(move |_| {
            let radeon = Radeon::new("gfx1200,prompt").unwrap();
            let cable = Cable { bridge: Box::new(radeon.connect()), plan: plan.clone() };
            Ok((Device::over_usb(Box::new(cable), &radeon.firmware(), "")?, vec![recording.clone()]))
        });
        // The default is for hardware, and an emulator on a busy machine can miss it.
        BigModel { frame_limit: Some(LONG), ..big }
    }

    fn runner(&self, big: Option<BigModel>) -> Runner {
        Runner::new(&self.adreno, &self.small, Settings { big, ..Settings::new(LAYOUT) }).unwrap()
    }

    fn views(&self, frame: usize) -> [View<'_>; 2] {
        let matrix = [[0.5, 0.0, 0.1], [0.0, 0.5, 0.1], [0.0, 0.0, 1.0]];
        [0, 1].map(|camera| View {
            picture: Picture::Shared(&self.frames[(frame + camera) % 3]),
            layout: LAYOUT,
            matrix,
        })
    }

    /// The pixels that the model saw, and whether it was the big one.
    fn step(&self, runner: &mut Runner, frame: usize) -> (Vec<f32>, bool) {
        let answer = runner.run(&self.views(frame), &Controls::default()).unwrap();
        (answer.slice("pixels").unwrap().to_vec(), answer.from_big)
    }
}

/// At points all through the load, and at each transfer of a frame that has a full history.
fn every_frame_is_answered_wherever_the_radeon_is_unplugged() -> Outcome {
    let (rig, plan) = (Rig::new()?, Arc::new(Plan::default()));
    let mut runner = rig.runner(Some(rig.big(&plan)));
    assert!(runner.wait_for_big(LONG).is_none());
    let mut counts = vec![plan.count.load(Relaxed)];
    let mut step = |frame| (rig.step(&mut runner, frame).0, counts.push(plan.count.load(Relaxed))).0;
    let expected = Vec::from_iter((0..6).map(&mut step));

    for at in (1..counts[0]).step_by(97).chain(counts[0] - 5..=counts[0] + 1).chain(counts[4] + 1..=counts[5])
    {
        let mut runner =
            rig.runner(Some(rig.big(&Arc::new(Plan { fails_at: at.into(), ..Plan::default() }))));
        runner.wait_for_big(LONG);
        let frames = if at > counts[4] { 6 } else { 2 };
        let (pixels, from_big): (Vec<_>, Vec<_>) =
            (0..frames).map(|frame| rig.step(&mut runner, frame)).unzip();
        assert_eq!((&pixels[..], from_big[frames - 1]), (&expected[..frames], false), "transfer {at}");
        let Some(Fallback::Failed(Error::Hcq(error))) = runner.wait_for_big(Duration::ZERO) else {
            panic!("transfer {at}")
        };
        assert!(matches!(error, hcq::Error::Unavailable { .. } | hcq::Error::Fault { .. }), "{error}");
    }
    Ok(())
}

/// Each transfer would take a second to fail, so a timeout of the runner's own shows that it did not wait.
fn a_silent_bridge_holds_up_neither_a_frame_nor_a_load() -> Outcome {
    let (rig, limit) = (Rig::new()?, Duration::from_millis(100));
    let reason = |runner: &mut Runner| runner.wait_for_big(LONG).unwrap().to_string();
    let plan = Arc::new(Plan { fails_at: 1.into(), is_silent: true, ..Plan::default() });
    let mut runner = rig.runner(Some(BigModel { load_limit: limit, ..rig.big(&plan) }));
    assert!(!rig.step(&mut runner, 0).1);
    assert!(reason(&mut runner).contains("100.0ms waiting for the big model to load"));

    let plan = Arc::new(Plan { is_silent: true, ..Plan::default() });
    let mut runner = rig.runner(Some(BigModel { frame_limit: Some(limit), ..rig.big(&plan) }));
    assert!(runner.wait_for_big(LONG).is_none());
    plan.fails_at.store(1, Relaxed);
    assert!(!rig.step(&mut runner, 0).1);
    assert!(reason(&mut runner).contains("100.0ms waiting for the big model's frame"));
    Ok(())
}

fn silent_telemetry_costs_no_frame() -> Outcome {
    let rig = Rig::new()?;
    for ignores_telemetry in [false, true] {
        let mut runner = rig.runner(Some(rig.big(&Arc::new(Plan { ignores_telemetry, ..Plan::default() }))));
        assert!(runner.wait_for_big(LONG).is_none());
        assert!((0..3).all(|frame| rig.step(&mut runner, frame).1));
        assert_eq!(
            runner.telemetry().map(|reading| reading.supply_millivolts),
            (!ignores_telemetry).then_some(Some(12_000))
        );
    }
    Ok(())
}

fn the_big_model_comes_back_by_itself() -> Outcome {
    let (rig, plan) = (Rig::new()?, Arc::new(Plan { fails_at: 1.into(), ..Plan::default() }));
    let (mut runner, mut alone) = (
        rig.runner(Some(BigModel { retry_after: Some(Duration::ZERO), ..rig.big(&plan) })),
        rig.runner(None),
    );
    assert!(matches!(runner.wait_for_big(LONG), Some(Fallback::Failed(_))));
    for frame in 0..12 {
        if frame == 5 {
            runner.wait_for_big(LONG);
            plan.fails_at.store(0, Relaxed);
            assert!(runner.wait_for_big(LONG).is_none());
        }
        assert_eq!(rig.step(&mut runner, frame), (rig.step(&mut alone, frame).0, frame >= 9));
    }
    Ok(())
}

fn a_frame_across_both_gpus_is_cheap() -> Outcome {
    let (rig, radeon) = (Rig::new()?, Device::open("mock:gfx1200,prompt").unwrap());
    let settings = Settings { warp_device: Some(rig.adreno.clone()), ..Settings::new(LAYOUT) };
    let across = Runner::new(&radeon, std::slice::from_ref(&rig.big), settings).unwrap();
    for mut runner in [across, rig.runner(None), rig.runner(Some(rig.big(&Arc::default())))] {
        runner.wait_for_big(LONG);
        let mut run = |frames| {
            (0..frames).for_each(|frame| _ = runner.run(&rig.views(frame), &Controls::default()).unwrap())
        };
        run(9);
        let (allocations, counters) = (CountingAllocator::count(), radeon.counters());
        run(60);
        assert_eq!(CountingAllocator::count() - allocations, 0);
        assert!((radeon.counters() - counters).usb_transfers <= 20 * 60);
    }
    Ok(())
}
