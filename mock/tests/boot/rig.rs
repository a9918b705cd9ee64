//! What the tests share: a mock with the driver on it, a tap on the bus between them, and a little work to run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hcq_amdgpu::bus::{Bar, Bus, BusError, Windows};
use hcq_amdgpu::registers::{ALL, Hub, Register};
use hcq_amdgpu::{BootOptions, Chip, Error, Gpu, QueueMemory, Result};
use hcq_mock::radeon::Radeon;
use hcq_test_support::{Outcome, Trial, trial};
use hcq_usb::{Bridge, LinkOptions};

/// One test for each chip.
pub fn on_each_chip(name: &str, test: fn(Chip) -> Outcome) -> Vec<Trial> {
    Chip::ALL.map(|chip| trial(format!("{name}::{chip}"), move || test(chip))).into()
}

/// Makes tests from functions, each named after its module and itself: first those that take a chip.
macro_rules! tests {
    (each_chip: [$($per_chip:ident),* $(,)?], once: [$($once:ident),* $(,)?] $(,)?) => {
        pub fn trials() -> Vec<hcq_test_support::Trial> {
            let name = |test| format!("{}::{test}", module_path!().trim_start_matches("boot::"));
            let groups = [
                $($crate::rig::on_each_chip(&name(stringify!($per_chip)), $per_chip),)*
                $(vec![hcq_test_support::trial(name(stringify!($once)), $once)],)*
            ];
            groups.into_iter().flatten().collect()
        }
    };
}
pub(crate) use tests;

pub fn mock(name: impl ToString) -> Radeon {
    Radeon::new(&name.to_string()).unwrap()
}

pub fn bridge(radeon: &Radeon) -> Box<Bridge> {
    Box::new(Bridge::open(Box::new(radeon.connect()), LinkOptions::default()).unwrap())
}

pub fn boot(radeon: &Radeon) -> Result<Gpu> {
    Gpu::boot(bridge(radeon), &radeon.firmware(), BootOptions::default())
}

/// Boots with `watch` on the bus.
pub fn boot_tapped(radeon: &Radeon, watch: impl FnMut(Access<'_>) + Send + 'static) -> Result<Gpu> {
    Gpu::boot(tap(radeon, watch), &radeon.firmware(), BootOptions::default())
}

pub fn failure<T>(result: Result<T>) -> Error {
    result.err().expect("this should have failed")
}

/// Each register under its full name: two for those that both hubs have.
pub fn declarations() -> impl Iterator<Item = (String, Register)> {
    ALL.iter().flat_map(|&register| match (register.in_hub(Hub::Gc), register.in_hub(Hub::Mm)) {
        (Some(gc), Some(mm)) => vec![(format!("GC{}", gc.name), gc), (format!("MM{}", mm.name), mm)],
        _ => vec![(register.name.into(), register)],
    })
}

/// The address of each register on the default mock, in words.
pub fn addresses(chip: Chip) -> HashMap<String, u32> {
    let gpu = boot(&mock(chip)).unwrap();
    declarations().map(|(name, register)| (name, gpu.register_address(&register).unwrap())).collect()
}

/// What crosses the bus. Words that were read can be changed on their way.
pub enum Access<'a> {
    Read(Bar, u64, &'a mut [u32]),
    Write(Bar, u64, &'a [u32]),
    Upload(&'a [u8]),
    Master(bool),
    Pause(Duration),
}

pub fn tap(radeon: &Radeon, watch: impl FnMut(Access<'_>) + Send + 'static) -> Box<dyn Bus> {
    Box::new(Tap { bus: bridge(radeon), watch })
}

struct Tap<F> {
    bus: Box<Bridge>,
    watch: F,
}

impl<F: FnMut(Access<'_>) + Send> Bus for Tap<F> {
    fn bar_size(&self, bar: Bar) -> u64 {
        self.bus.bar_size(bar)
    }

    fn read(&mut self, bar: Bar, offset: u64, words: &mut [u32]) -> Result<(), BusError> {
        self.bus.read(bar, offset, words)?;
        (self.watch)(Access::Read(bar, offset, words));
        Ok(())
    }

    fn write(&mut self, bar: Bar, offset: u64, words: &[u32]) -> Result<(), BusError> {
        (self.watch)(Access::Write(bar, offset, words));
        self.bus.write(bar, offset, words)
    }

    fn set_bus_master(&mut self, enabled: bool) -> Result<(), BusError> {
        (self.watch)(Access::Master(enabled));
        self.bus.set_bus_master(enabled)
    }

    fn pause(&mut self, duration: Duration) {
        (self.watch)(Access::Pause(duration));
        self.bus.pause(duration);
    }

    fn repeat_poll(&mut self) {
        self.bus.repeat_poll();
    }

    fn windows(&self) -> Windows {
        self.bus.windows()
    }

    fn upload(&mut self, offset: usize, bytes: &[u8]) -> Result<(), BusError> {
        (self.watch)(Access::Upload(bytes));
        self.bus.upload(offset, bytes)
    }

    fn arm_download(&mut self, len: usize) -> Result<(), BusError> {
        self.bus.arm_download(len)
    }

    fn download(&mut self, bytes: &mut [u8], timeout: Duration) -> Result<bool, BusError> {
        self.bus.download(bytes, timeout)
    }

    fn read_fence(&mut self) -> Result<u8, BusError> {
        self.bus.read_fence()
    }

    fn write_fence(&mut self, value: u8) -> Result<(), BusError> {
        self.bus.write_fence(value)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Compute,
    Copy,
}

/// An offset in VRAM that no [`Queue`] uses, within a small BAR.
pub const SPARE: u64 = 64 << 20;

/// A hardware queue that can only store words, which is enough to show that its engine and hub work.
pub struct Queue {
    engine: Engine,
    /// The ring. The next page holds the pointers, and the one after it the end-of-pipe buffer.
    offset: u64,
    written: u64,
}

impl Queue {
    const PAGE: u64 = 4096;

    pub fn start(gpu: &mut Gpu, engine: Engine) -> Result<Self> {
        let offset = gpu.usable_vram().start + engine as u64 * 3 * Self::PAGE;
        gpu.bus().write(Bar::Vram, offset + Self::PAGE, &[0; 4])?;
        let ring = Gpu::UNCACHED_VRAM + offset;
        let pointers = ring + Self::PAGE;
        let memory = QueueMemory {
            ring,
            ring_size: Self::PAGE,
            write_pointer: pointers,
            read_pointer: pointers + 8,
            start: 0,
        };
        match engine {
            Engine::Compute => gpu.start_compute_queue(memory, pointers + Self::PAGE)?,
            Engine::Copy => gpu.start_copy_queue(memory)?,
        }
        Ok(Self { engine, offset, written: 0 })
    }

    /// Has the engine store `value` at a virtual address.
    pub fn store(&mut self, gpu: &mut Gpu, address: u64, value: u32) -> Result<()> {
        let [low, high] = [address as u32, (address >> 32) as u32];
        let (packet, unit, doorbell) = match self.engine {
            // RELEASE_MEM with a cache flush, and a fence: tinygrad's signals.
            Engine::Compute => (
                vec![0xC006_4900, 0x0070_F514, 0x2000_0000, low, high, value, 0, 0],
                4,
                Gpu::COMPUTE_DOORBELL,
            ),
            Engine::Copy => (vec![0x0003_0005, low, high, value], 1, Gpu::COPY_DOORBELL),
        };
        gpu.bus().write(Bar::Vram, self.offset + self.written, &packet)?;
        self.written += 4 * packet.len() as u64;
        let pointer = [(self.written / unit) as u32, 0];
        gpu.bus().write(Bar::Vram, self.offset + Self::PAGE, &pointer)?;
        Ok(gpu.bus().write(Bar::Doorbells, doorbell, &pointer)?)
    }

    /// Checks that a store to `address` arrives at `offset` in VRAM.
    pub fn reach(&mut self, gpu: &mut Gpu, address: u64, offset: u64) -> Result<()> {
        let value = 0xC0DE_0000 + self.written as u32;
        gpu.bus().write(Bar::Vram, offset, &[0])?;
        self.store(gpu, address, value)?;
        wait(gpu, |gpu| Ok((gpu.bus().read_word(Bar::Vram, offset)? == value).then_some(())))
    }
}

pub fn wait<T>(gpu: &mut Gpu, mut look: impl FnMut(&mut Gpu) -> Result<Option<T>>) -> Result<T> {
    let (start, waited) = (Instant::now(), Duration::from_secs(10));
    while start.elapsed() < waited {
        if let Some(found) = look(gpu)? {
            return Ok(found);
        }
        gpu.bus().pause(Duration::from_millis(1));
        gpu.bus().repeat_poll();
    }
    Err(Error::TimedOut { what: "the test's work", waited, last: 0 })
}

/// Starts both queues and checks that each can store a word, through both views of VRAM.
pub fn exercise(gpu: &mut Gpu) -> Result<[Queue; 2]> {
    let mut queues = [Queue::start(gpu, Engine::Compute)?, Queue::start(gpu, Engine::Copy)?];
    for queue in &mut queues {
        queue.reach(gpu, Gpu::UNCACHED_VRAM + SPARE, SPARE)?;
        queue.reach(gpu, Gpu::CACHED_VRAM + SPARE + 4096, SPARE + 4096)?;
    }
    Ok(queues)
}
