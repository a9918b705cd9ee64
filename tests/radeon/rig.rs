//! A device with its mock in reach.

use hcq::{Buffer, Device, Kernel, Program, Target};
use hcq_mock::radeon::{Counts, Radeon};
use hcq_test_support::Outcome;
use zerocopy::IntoBytes;

pub const CHIPS: [&str; 3] = ["gfx1100", "gfx1200", "gfx1201"];

pub struct Rig {
    pub device: Device,
    pub radeon: Radeon,
}

impl Rig {
    pub fn new(mock: &str) -> Self {
        Self::with(mock, "")
    }

    pub fn with(mock: &str, options: &str) -> Self {
        Self::on(Radeon::new(mock).unwrap(), options)
    }

    pub fn on(radeon: Radeon, options: &str) -> Self {
        let device = Device::over_usb(Box::new(radeon.connect()), &radeon.firmware(), options).unwrap();
        Self { device, radeon }
    }

    pub fn program(&self, kernel: fn(Target) -> Kernel) -> Program {
        self.device.program(&kernel(self.device.target())).unwrap()
    }

    pub fn words(&self, words: &[u32]) -> Buffer {
        self.device.buffer_with(words.as_bytes()).unwrap()
    }

    /// The mean cost of `runs` calls of `run`. After each, no queue may be left polling.
    pub fn cost(&self, runs: u32, mut run: impl FnMut(u32)) -> Cost {
        let (ours, theirs) = (self.device.counters(), self.radeon.counts());
        for index in 0..runs {
            run(index);
            self.radeon.between_frames().unwrap();
        }
        let (ours, now) = (self.device.counters() - ours, self.radeon.counts());
        assert_eq!(
            ours.usb_transfers + ours.usb_polls,
            now.transfers - theirs.transfers,
            "a transfer went uncounted"
        );
        let streamed = |counts: Counts| counts.stream_bytes_out + counts.stream_bytes_in;
        let mean = |total| total as f64 / f64::from(runs);
        let cost = Cost {
            transfers: mean(ours.usb_transfers),
            repeated_polls: mean(ours.usb_polls),
            stream_bytes: mean(streamed(now) - streamed(theirs)),
            dispatches: mean(now.dispatches - theirs.dispatches),
        };
        println!("{cost:?}");
        cost
    }

    /// Closes the device, and checks that the mock objected to nothing.
    pub fn finish(self) -> Outcome {
        self.device.synchronize().unwrap();
        drop(self.device);
        self.radeon.between_frames().unwrap();
        Ok(())
    }
}

#[derive(Debug)]
pub struct Cost {
    pub transfers: f64,
    #[expect(dead_code, reason = "it is reported, but has no bound")]
    pub repeated_polls: f64,
    pub stream_bytes: f64,
    pub dispatches: f64,
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn as_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

pub fn read_words(buffer: &Buffer) -> Vec<u32> {
    as_words(&buffer.to_vec().unwrap())
}
