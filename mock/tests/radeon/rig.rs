//! A booted mock with two small rings, and packets written by hand.

use std::time::Duration;

use hcq_amdgpu::bus::{Bar, Bus, BusError, Windows};
use hcq_amdgpu::{BootOptions, Gpu, QueueMemory, halves};
use hcq_mock::Rule;
use hcq_mock::radeon::{Engine, Radeon};
use hcq_test_support::{Trial, trial};
use hcq_usb::{Bridge, LinkOptions};

/// Offsets in VRAM. Each queue has its ring, and then its two pointers.
const QUEUES: [u64; 2] = [0x400_0000, 0x401_0000];
const END_OF_PIPE: u64 = 0x402_0000;
pub const RING_WORDS: u64 = 256;
pub const SIGNAL: u64 = 0x403_0000;
pub const DATA: u64 = 0x500_0000;

pub const SECOND: Duration = Duration::from_secs(1);
pub type Fallible<T = ()> = Result<T, BusError>;

pub fn test(name: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    trial(name, || {
        body();
        Ok(())
    })
}

/// Asserts that the mock's first complaint is of `rule`, and names its cause with `words`.
#[track_caller]
pub fn assert_objects(radeon: &Radeon, rule: Rule, words: &str) {
    let complaints = radeon.complaints();
    let first = complaints.first().unwrap_or_else(|| panic!("no complaint, where {rule} was broken"));
    assert!(first.rule == rule && first.detail.contains(words), "{first}");
}

/// A test that `misuse` of a booted gfx1200 with `options` fails, with a complaint of `rule`.
pub fn breach(
    name: &str,
    options: &str,
    rule: Rule,
    words: &'static str,
    misuse: fn(&mut Rig) -> Fallible,
) -> Trial {
    let description = format!("gfx1200,{options}");
    test(&format!("{rule}::{name}"), move || {
        let mut rig = Rig::new(&description);
        let failed = misuse(&mut rig).is_err() || rig.radeon.between_frames().is_err();
        assert_objects(&rig.radeon, rule, words);
        assert!(failed);
    })
}

pub fn bridge(radeon: &Radeon) -> Result<Bridge, hcq_usb::Error> {
    Bridge::open(Box::new(radeon.connect()), LinkOptions { least_speed: 0, ..LinkOptions::default() })
}

pub fn cached(offset: u64) -> u64 {
    Gpu::CACHED_VRAM + offset
}

pub fn uncached(offset: u64) -> u64 {
    Gpu::UNCACHED_VRAM + offset
}

pub struct Rig {
    pub radeon: Radeon,
    pub gpu: Gpu,
    pub windows: Windows,
    written: [u64; 2],
    signals: u32,
}

impl Rig {
    pub fn new(description: &str) -> Self {
        Self::start(&Radeon::new(description).unwrap()).unwrap()
    }

    pub fn start(radeon: &Radeon) -> hcq_amdgpu::Result<Self> {
        let bus = bridge(radeon).map_err(BusError::from)?;
        let mut gpu = Gpu::boot(Box::new(bus), &radeon.firmware(), BootOptions::default())?;
        let [compute, copy] = QUEUES.map(|ring| QueueMemory {
            ring: uncached(ring),
            ring_size: RING_WORDS * 4,
            read_pointer: uncached(ring + RING_WORDS * 4),
            write_pointer: uncached(ring + RING_WORDS * 4 + 8),
            start: 0,
        });
        gpu.bus().write(Bar::Vram, SIGNAL, &[0; 4])?;
        gpu.start_compute_queue(compute, cached(END_OF_PIPE))?;
        gpu.start_copy_queue(copy)?;
        Ok(Self { radeon: radeon.clone(), windows: gpu.windows(), gpu, written: [0; 2], signals: 0 })
    }

    pub fn bus(&mut self) -> &mut dyn Bus {
        self.gpu.bus()
    }

    pub fn write(&mut self, offset: u64, words: &[u32]) -> Fallible {
        self.bus().write(Bar::Vram, offset, words)
    }

    pub fn read(&mut self, offset: u64) -> Fallible<u32> {
        self.bus().read_word(Bar::Vram, offset)
    }

    /// Puts words into a ring, and returns the new write pointer.
    pub fn append(&mut self, engine: Engine, words: &[u32]) -> Fallible<[u32; 2]> {
        for &word in words {
            let position = self.written[engine as usize];
            self.write(QUEUES[engine as usize] + position % RING_WORDS * 4, &[word])?;
            self.written[engine as usize] += 1;
        }
        Ok(halves(self.written[engine as usize] * if engine == Engine::Copy { 4 } else { 1 }))
    }

    pub fn publish(&mut self, engine: Engine, pointer: [u32; 2]) -> Fallible {
        self.write(QUEUES[engine as usize] + RING_WORDS * 4 + 8, &pointer)
    }

    pub fn ring(&mut self, engine: Engine, words: &[u32]) -> Fallible {
        self.bus().write(Bar::Doorbells, [Gpu::COMPUTE_DOORBELL, Gpu::COPY_DOORBELL][engine as usize], words)
    }

    pub fn submit(&mut self, engine: Engine, packets: &[&[u32]]) -> Fallible {
        let pointer = self.append(engine, &packets.concat())?;
        self.publish(engine, pointer)?;
        self.ring(engine, &pointer)
    }

    /// Submits packets and a signal that flushes no cache, and waits for that.
    pub fn run(&mut self, engine: Engine, packets: &[&[u32]]) -> Fallible {
        self.signals += 1;
        let signal = match engine {
            Engine::Compute => pm4::release(uncached(SIGNAL), self.signals),
            Engine::Copy => sdma::fence(uncached(SIGNAL), self.signals),
        };
        self.submit(engine, &[&packets.concat(), &signal])?;
        for _ in 0..10_000 {
            if self.read(SIGNAL)? == self.signals {
                return Ok(());
            }
        }
        panic!("signal {} never came", self.signals)
    }
}

pub mod pm4 {
    use super::halves;

    pub const FLUSH_HDP: &[u32] = &[0xC005_3C00, 0x45, 0xE26, 0xE27, !0, !0, 4];
    pub const PARTIAL_FLUSH: &[u32] = &[0xC000_4600, 0x407];
    /// Every invalidation and write-back of `GCR_CNTL`.
    pub const ALL_CACHES: u32 = 0xC3F1;

    pub fn packet(opcode: u32, body: &[u32]) -> Vec<u32> {
        [&[3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8], body].concat()
    }

    pub fn acquire(gcr: u32) -> Vec<u32> {
        packet(0x58, &[0, !0, !0, 0, 0, 0, gcr])
    }

    pub fn release(address: u64, value: u32) -> Vec<u32> {
        let [low, high] = halves(address);
        packet(0x49, &[0x514, 1 << 29, low, high, value, 0, 0])
    }

    pub fn wait(address: u64, value: u32) -> Vec<u32> {
        let [low, high] = halves(address);
        packet(0x3C, &[0x15, low, high, value, !0, 4])
    }
}

pub mod sdma {
    use super::halves;

    pub fn copy(destination: u64, source: u64, len: u32) -> Vec<u32> {
        [[1, len - 1, 0].as_slice(), &halves(source), &halves(destination)].concat()
    }

    pub fn fence(address: u64, value: u32) -> Vec<u32> {
        [[0x3_0005].as_slice(), &halves(address), &[value]].concat()
    }

    /// Waits for a word to equal `value`.
    pub fn poll(address: u64, value: u32) -> Vec<u32> {
        [[0xB000_0008].as_slice(), &halves(address), &[value, !0, 0xFFF_0004]].concat()
    }
}
