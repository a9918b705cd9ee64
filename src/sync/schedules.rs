//! Signals, held work and lifetimes, under every schedule with up to three preemptions.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::{Mutex, thread};
use crate::backend::{Backend, Engine, Handle, Mark, Op, Placement, Region, Reuse, Submission};
use crate::pages::Pages;
use crate::{Buffer, Device, DeviceInfo, Kernel, Result, Signal, Target};

/// The ring holds so many submissions.
const ROOM: usize = 2;

/// A buffer is one byte, which a batch does not keep alive.
type Byte = Arc<AtomicU8>;
type Copies = Vec<[Weak<AtomicU8>; 2]>;

/// A GPU that only copies, and runs nothing until the host waits for it.
#[derive(Default)]
struct Lazy(Mutex<Ring>);

#[derive(Default)]
struct Ring {
    finished: u64,
    waiting: VecDeque<Copies>,
}

impl Ring {
    fn run_to(&mut self, mark: u64) {
        while self.finished < mark {
            for copy in self.waiting.pop_front().expect("the mark was submitted") {
                let [target, source] =
                    copy.map(|byte| byte.upgrade().expect("running work keeps its memory"));
                target.store(source.load(Relaxed), Relaxed);
            }
            self.finished += 1;
        }
    }
}

impl Backend for Lazy {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo {
            description: String::new(),
            target: Target::A630,
            max_buffer_size: 1,
            argument_alignment: 1,
            max_groups: [0; 3],
            tick_ns: None,
            half_precision: false,
            extras: Default::default(),
        }
    }

    fn allocate(&self, _: u64, _: Placement) -> Result<Handle> {
        Ok(Handle::new(Byte::default()))
    }

    fn encode(&self, _: Engine, _: Reuse, ops: &[Op]) -> Result<Handle> {
        let copies = ops.iter().filter_map(|op| match op {
            Op::Copy { target, source } => Some([target, source].map(|it| Arc::downgrade(it.memory()))),
            _ => None,
        });
        Ok(Handle::new(Copies::from_iter(copies)))
    }

    fn submit(&self, work: Submission<'_>, _: Instant) -> Result<Mark> {
        let mut ring = self.0.lock();
        let mark = ring.finished + ring.waiting.len() as u64 + 1;
        ring.run_to(mark.saturating_sub(ROOM as u64));
        ring.waiting.push_back(work.batch.map(|batch| batch.get::<Copies>().clone()).unwrap_or_default());
        Ok(Mark([mark, 0]))
    }

    fn wait(&self, mark: Mark, _: Instant) -> Result<bool> {
        self.0.lock().run_to(mark.0[0]);
        Ok(true)
    }

    fn reached(&self) -> Mark {
        Mark([self.0.lock().finished, 0])
    }

    fn upload(&self, target: &Region, bytes: &[u8], after: Mark, deadline: Instant) -> Result<Mark> {
        self.wait(after, deadline).and_then(|_| self.store(target, bytes)).map(|()| after)
    }

    fn download(&self, source: &Region, bytes: &mut [u8], after: Mark, deadline: Instant) -> Result<()> {
        self.wait(after, deadline).and_then(|_| self.load(source, bytes))
    }

    fn store(&self, target: &Region, bytes: &[u8]) -> Result<()> {
        target.memory::<Byte>().store(bytes[0], Relaxed);
        Ok(())
    }

    fn load(&self, source: &Region, bytes: &mut [u8]) -> Result<()> {
        bytes[0] = source.memory::<Byte>().load(Relaxed);
        Ok(())
    }

    fn import(&self, _: &Arc<Pages>) -> Result<Handle> {
        unreachable!()
    }

    fn load_code(&self, _: &[u8]) -> Result<Handle> {
        unreachable!()
    }

    fn load_program(&self, _: &Handle, _: &Kernel) -> Result<Handle> {
        unreachable!()
    }

    fn update(&self, _: &mut Handle, _: &[Op], _: usize) -> Result<()> {
        unreachable!()
    }
}

fn open() -> Device {
    Device::open_with("lazy", |_| Ok(("lazy".into(), Box::new(Lazy::default())))).unwrap()
}

fn byte(device: &Device, value: u8) -> Buffer {
    device.buffer_with(&[value]).unwrap()
}

/// What a buffer holds now, without waiting for any work.
fn peek(buffer: &Buffer) -> u8 {
    buffer.region.memory::<Byte>().load(Relaxed)
}

fn explore(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(test);
}

#[test]
fn work_that_is_being_held_sees_its_signal_set() {
    explore(|| {
        let (device, go, done) = (open(), Signal::new(0), Signal::new(0));
        let (target, setter) = (byte(&device, 0), go.clone());
        let setter = thread::spawn(move || setter.set(1));
        device.queue().wait(&go, 1).copy(&target, byte(&device, 7)).signal(&done, 1).submit().unwrap();
        done.wait(1).unwrap();
        assert_eq!(peek(&target), 7);
        setter.join().unwrap();
    });
}

#[test]
fn two_threads_pass_a_byte_back_and_forth_past_the_end_of_the_ring() {
    explore(|| {
        let (device, turn) = (open(), Signal::new(0));
        let [a, b, c, d] = [7, 0, 0, 0].map(|value| byte(&device, value));
        let (mut first, mut second) = (device.queue(), device.copy_queue());
        first.copy(&b, &a).signal(&turn, 1).wait(&turn, 2).copy(&d, &c).signal(&turn, 3);
        second.wait(&turn, 1).copy(&c, &b).signal(&turn, 2);
        drop((a, b, c));
        let other = thread::spawn(move || second.submit().unwrap());
        first.submit().unwrap();
        drop(first);
        turn.wait(3).unwrap();
        assert_eq!(peek(&d), 7);
        other.join().unwrap();
    });
}

#[test]
fn a_relay_carries_a_wait_to_another_device() {
    explore(|| {
        let ([near, far], turn) = ([open(), open()], Signal::new(0));
        let targets = [byte(&far, 0), byte(&near, 0)];
        near.queue().wait(&turn, 1).copy(&targets[1], byte(&near, 2)).signal(&turn, 2).submit().unwrap();
        far.queue().copy(&targets[0], byte(&far, 1)).signal(&turn, 1).submit().unwrap();
        turn.wait(2).unwrap();
        assert_eq!(targets.each_ref().map(peek), [1, 2]);
    });
}

#[test]
fn a_waiter_learns_whether_a_closing_device_ran_its_work() {
    explore(|| {
        let (device, go, done) = (open(), Signal::new(0), Signal::new(0));
        let target = byte(&device, 0);
        device.queue().wait(&go, 1).copy(&target, byte(&device, 7)).signal(&done, 1).submit().unwrap();
        let result = target.region.memory::<Byte>().clone();
        let closer = thread::spawn(move || drop((device, target)));
        go.set(1);
        assert_eq!(done.wait(1).is_ok(), result.load(Relaxed) == 7);
        closer.join().unwrap();
    });
}
