//! Random programs give what a plain sequential model gives.
//!
//! A program is a list of steps, each on a lane: a queue, a bound queue or the host. A step waits only for the
//! steps whose bytes it shares, threads issue their lanes as fast as they can, and the mocks run as late as they
//! may. A buffer is made at its first use and dropped at its last. `HCQ_TEST_PROGRAMS` asks for more programs.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::{env, thread};

use fastrand::Rng;
use hcq::conformance::kernels;
use hcq::{
    BoundQueue, Buffer, DType, Device, Program, Queue, RecordingBuilder, Replay, Result, Signal, Slot,
    TensorType, args,
};
use hcq_test_support::{Outcome, Skip, Trial, trial};

const PAIRS: [[&str; 2]; 3] = [
    ["mock:a630,late=1", "mock:gfx1200,late=2"],
    ["mock:gfx1100,late=3,torn", "webgpu"],
    ["mock:gfx1201", "mock:a630"],
];
const STEPS: u64 = 120;
const THREADS: usize = 3;
/// What one launch reads or writes.
const ROW: usize = 256;
/// Each device has each of these.
const LANES: [Kind; 5] = [Kind::Compute, Kind::Compute, Kind::Copy, Kind::Bound, Kind::Host];
const LANE_COUNT: usize = 2 * LANES.len();

pub fn trials() -> Vec<Trial> {
    PAIRS.map(|pair| trial(format!("random programs on {pair:?}"), move || check(pair))).into()
}

fn check(pair: [&str; 2]) -> Outcome {
    let [first, second] = pair.map(|name| Device::open(&format!("{name},timeout=60")));
    let second = match second {
        Err(hcq::Error::Unavailable { reason, .. }) if pair[1] == "webgpu" => return Err(Skip(reason)),
        second => second,
    };
    let devices = [first.unwrap(), second.unwrap()];
    for seed in 0..env::var("HCQ_TEST_PROGRAMS").map_or(12, |count| count.parse().unwrap()) {
        let signals = [0; LANE_COUNT].map(Signal::new);
        thread::scope(|scope| {
            for steps in generate(seed, &devices) {
                let run = || run(steps, &devices, &signals).unwrap();
                thread::Builder::new().name(format!("seed {seed}")).spawn_scoped(scope, run).unwrap();
            }
        });
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Compute,
    Copy,
    Bound,
    Host,
}

struct Step {
    lane: usize,
    /// Its lane's signal rises to this after it.
    number: u64,
    /// What each lane's signal must have reached before it.
    waits: [u64; LANE_COUNT],
    action: Action,
    submit: bool,
}

enum Action {
    Write(Place, Vec<u8>),
    Expect(Place, Vec<u8>),
    /// A write through a host buffer and a copy.
    Stage(Place, Vec<u8>),
    Copy {
        target: Place,
        source: Place,
    },
    Add {
        target: Place,
        source: Place,
        amount: u32,
    },
    /// A replay adds the source to its state, and that goes to the target.
    Frame {
        target: Place,
        source: Place,
    },
}

#[derive(Clone)]
struct Place {
    device: Device,
    buffer: Arc<OnceLock<Buffer>>,
    size: usize,
    bytes: Range<usize>,
}

impl Place {
    fn view(self) -> Result<Buffer> {
        let buffer = self.buffer.get_or_init(|| self.device.buffer(self.size as u64).unwrap());
        buffer.view(self.bytes.start as u64, self.bytes.len() as u64)
    }
}

/// The sequential model of one buffer.
struct Modelled {
    whole: Place,
    contents: Vec<u8>,
    /// The lane, the step, the bytes, and whether it wrote them.
    uses: Vec<(usize, u64, Range<usize>, bool)>,
}

impl Modelled {
    fn new(device: &Device, random: &mut Rng) -> Self {
        let size = ROW * if random.u8(..8) == 0 { random.usize(200..1500) } else { random.usize(1..5) };
        let whole = Place { device: device.clone(), buffer: Arc::default(), size, bytes: 0..size };
        Self { whole, contents: vec![0; size], uses: Vec::new() }
    }

    /// Picks `size` bytes for a step, and makes it wait for those that it conflicts with.
    fn pick(
        &mut self,
        random: &mut Rng,
        step: &mut Step,
        size: usize,
        alignment: usize,
        writes: bool,
    ) -> Place {
        let start = random.usize(..=(self.whole.size - size) / alignment) * alignment;
        for (lane, number, bytes, wrote) in &self.uses {
            if (writes || *wrote) && bytes.start < start + size && start < bytes.end && *lane != step.lane {
                step.waits[*lane] = step.waits[*lane].max(*number);
            }
        }
        self.uses.push((step.lane, step.number, start..start + size, writes));
        Place { bytes: start..start + size, ..self.whole.clone() }
    }

    /// A last step on the host lane of the first device, which checks all of it.
    fn expect_all(mut self, random: &mut Rng, number: u64) -> Step {
        let mut step = blank(LANES.len() - 1, number, &self.whole);
        let place = self.pick(random, &mut step, self.whole.size, 1, false);
        Step { action: Action::Expect(place, self.contents), ..step }
    }
}

fn blank(lane: usize, number: u64, place: &Place) -> Step {
    Step {
        lane,
        number,
        waits: [0; LANE_COUNT],
        action: Action::Write(place.clone(), Vec::new()),
        submit: true,
    }
}

fn add_words(bytes: &[u8], amounts: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words(bytes).zip(amounts).flat_map(|(word, amount)| word.wrapping_add(amount).to_le_bytes()).collect()
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// The steps of each thread.
fn generate(seed: u64, devices: &[Device; 2]) -> [Vec<Step>; THREADS] {
    let random = &mut Rng::with_seed(seed);
    // Buffer `n` is on device `n % 2`.
    let mut buffers: Vec<_> = (0..6).map(|index| Modelled::new(&devices[index % 2], random)).collect();
    let (mut steps, mut states) = (Vec::new(), [[0; ROW]; LANE_COUNT].map(Vec::from));
    for number in 1..=STEPS {
        if random.u8(..12) == 0 {
            let index = random.usize(..buffers.len());
            let old = std::mem::replace(&mut buffers[index], Modelled::new(&devices[index % 2], random));
            steps.extend(random.bool().then(|| old.expect_all(random, number)));
            continue;
        }
        let lane = random.usize(..LANE_COUNT);
        let (device, kind, choice) = (lane / LANES.len(), LANES[lane % LANES.len()], random.u8(..4));
        let launches = kind == Kind::Bound || (kind == Kind::Compute && choice >= 2);
        let mut eligible: Vec<_> =
            buffers.iter_mut().enumerate().filter(|(index, _)| !launches || index % 2 == device).collect();
        random.shuffle(&mut eligible);
        let [(_, to), (_, from), ..] = &mut eligible[..] else { unreachable!() };
        let mut step = Step { submit: random.bool(), ..blank(lane, number, &to.whole) };
        let (size, alignment) =
            if launches { (ROW, ROW) } else { (random.usize(..=to.whole.size.min(from.whole.size)), 1) };
        let expects = kind == Kind::Host && choice >= 2;
        let target = to.pick(random, &mut step, size, alignment, !expects);
        let written = &mut to.contents[target.bytes.clone()];
        step.action = if expects {
            Action::Expect(target, written.to_vec())
        } else if kind == Kind::Host || (!launches && choice == 0) {
            random.fill(written);
            if kind == Kind::Host {
                Action::Write(target, written.to_vec())
            } else {
                Action::Stage(target, written.to_vec())
            }
        } else {
            let source = from.pick(random, &mut step, size, alignment, false);
            let (read, amount) = (&from.contents[source.bytes.clone()], random.u32(..));
            let (result, action) = match (launches, kind, choice) {
                (false, ..) => (read.to_vec(), Action::Copy { target, source }),
                (true, Kind::Compute, 3) => {
                    states[lane] = add_words(&states[lane], words(read));
                    (states[lane].clone(), Action::Frame { target, source })
                }
                (true, ..) => {
                    (add_words(read, std::iter::repeat(amount)), Action::Add { target, source, amount })
                }
            };
            written.copy_from_slice(&result);
            action
        };
        steps.push(step);
    }
    steps.extend(
        buffers.into_iter().zip(STEPS + 1..).map(|(buffer, number)| buffer.expect_all(random, number)),
    );
    let (mut threads, owners) =
        (<[Vec<Step>; THREADS]>::default(), [(); LANE_COUNT].map(|()| random.usize(..THREADS)));
    steps.into_iter().for_each(|step| threads[owners[step.lane]].push(step));
    threads
}

/// A bound queue with a slot for everything that a step says.
struct Bound {
    queue: BoundQueue,
    waits: [Slot<u64>; LANE_COUNT],
    buffers: [Slot<Buffer>; 2],
    amount: Slot<u32>,
    number: Slot<u64>,
}

impl Bound {
    fn new(device: &Device, add: &Program, signals: &[Signal], lane: usize) -> Result<Self> {
        let (waits, amount, number) = ([0; LANE_COUNT].map(Slot::new), Slot::new(0), Slot::new(0));
        let buffers = [device.buffer(ROW as u64)?, device.buffer(ROW as u64)?].map(Slot::new);
        let mut queue = device.queue();
        signals.iter().zip(&waits).for_each(|(signal, value)| _ = queue.wait(signal, value));
        queue.exec(add, [1; 3], args![&buffers[0], &buffers[1], &amount]).signal(&signals[lane], &number);
        Ok(Self { queue: queue.bind()?, waits, buffers, amount, number })
    }
}

fn accumulator(device: &Device) -> Result<(Replay, Signal)> {
    let (mut builder, row) = (RecordingBuilder::new(device.target()), TensorType::new(DType::U8, [ROW]));
    let (x, sum, y) =
        (builder.input("x", row.clone()), builder.state("sum", row.clone()), builder.output("y", row));
    builder.exec("sum", &kernels::accumulate(device.target()), [1; 3], [sum, x]).copy(y, sum);
    Ok((Replay::new(device, &builder.finish()?)?, Signal::new(0)))
}

fn run(steps: Vec<Step>, devices: &[Device; 2], signals: &[Signal; LANE_COUNT]) -> Result<()> {
    let device = |lane: usize| &devices[lane / LANES.len()];
    let kind = |lane: usize| LANES[lane % LANES.len()];
    let new_queue =
        |lane| if kind(lane) == Kind::Copy { device(lane).copy_queue() } else { device(lane).queue() };
    let mut queues: [Queue; LANE_COUNT] = std::array::from_fn(new_queue);
    let (mut bounds, mut replays) = ([(); LANE_COUNT].map(|()| None), [(); LANE_COUNT].map(|()| None));
    let adds =
        devices.each_ref().map(|device| device.program(&kernels::add_scalar(device.target())).unwrap());
    for Step { lane, number, waits, action, submit } in steps {
        let (add, mut awaited) =
            (&adds[lane / LANES.len()], signals.iter().zip(waits).filter(|(_, value)| *value > 0));
        match kind(lane) {
            Kind::Host => {
                queues.iter_mut().try_for_each(Queue::submit)?;
                awaited.try_for_each(|(signal, value)| signal.wait(value))?;
            }
            Kind::Bound => {}
            _ => awaited.for_each(|(signal, value)| _ = queues[lane].wait(signal, value)),
        }
        let queue = &mut queues[lane];
        match action {
            Action::Write(target, bytes) => target.view()?.write(0, &bytes)?,
            Action::Expect(source, bytes) => {
                assert!(source.view()?.to_vec()? == bytes, "step {number} read wrong bytes")
            }
            Action::Stage(target, bytes) => {
                let staging = device(lane).host_buffer(bytes.len() as u64)?;
                staging.store(0, &bytes)?;
                queue.flush(&staging).copy(target.view()?, &*staging);
            }
            Action::Copy { target, source } => _ = queue.copy(target.view()?, source.view()?),
            Action::Add { target, source, amount } if kind(lane) == Kind::Bound => {
                let bound =
                    bounds[lane].get_or_insert_with(|| Bound::new(device(lane), add, signals, lane).unwrap());
                bound
                    .waits
                    .iter()
                    .zip(waits)
                    .try_for_each(|(slot, value)| bound.queue.set(slot, value).map(drop))?;
                bound.queue.set(&bound.buffers[0], target.view()?)?.set(&bound.buffers[1], source.view()?)?;
                bound.queue.set(&bound.amount, amount)?.set(&bound.number, number)?.submit()?;
                continue;
            }
            Action::Add { target, source, amount } => {
                _ = queue.exec(add, [1; 3], args![&target.view()?, &source.view()?, amount])
            }
            Action::Frame { target, source } => {
                let (replay, filled) =
                    replays[lane].get_or_insert_with(|| accumulator(device(lane)).unwrap());
                queue.copy(replay.input_buffer("x")?, source.view()?).signal(&*filled, number);
                replay.submit_after(filled, number)?;
                let (finished, frame) = replay.finished();
                queue.wait(finished, frame).copy(target.view()?, replay.output_buffer("y")?);
            }
        }
        if kind(lane) == Kind::Host {
            signals[lane].set(number);
        } else if submit {
            queue.signal(&signals[lane], number).submit()?;
        } else {
            queue.signal(&signals[lane], number);
        }
    }
    queues.iter_mut().try_for_each(Queue::submit)
}
