//! Opening the GPU, and waiting for it.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::a6xx::a630;
use crate::context::Context;
use crate::error::require;
use crate::ioctl::Kgsl;
use crate::pool::Pool;
use crate::program::PrivateMemory;
use crate::{Error, Program, Reset, Result, System, abi, copy};

const PRIORITIES: RangeInclusive<u8> = 1..=15;

/// The clock that the GPU holds while it has our work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Power {
    /// Its lowest.
    Min = abi::CONSTRAINT_PWR_MIN,
    /// Its highest.
    Max = abi::CONSTRAINT_PWR_MAX,
}

/// How to open a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Options {
    /// From 1, the most urgent, to 15. The default is 8.
    pub priority: u8,
    /// `None` leaves the clock to the kernel's governor. The default is the highest.
    pub power: Option<Power>,
}

impl Default for Options {
    fn default() -> Self {
        Self { priority: 8, power: Some(Power::Max) }
    }
}

/// An Adreno 630, with one context on it. Any thread may use it.
pub struct Device {
    pub(crate) context: Arc<Context>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) copier: Program,
    /// The largest in use of each layout: by thread, and by wave.
    pub(crate) private: Mutex<[Weak<PrivateMemory>; 2]>,
}

impl Device {
    /// Checks that the GPU is an Adreno 630, and creates a context.
    pub fn open(system: impl System + 'static, options: Options) -> Result<Self> {
        let Options { priority, power } = options;
        require!(PRIORITIES.contains(&priority), "priority {priority} is not from 1, the most urgent, to 15");
        let kgsl = Arc::new(Kgsl::new(Box::new(system)));
        check_gpu(&kgsl)?;
        let context = Arc::new(Context::create(kgsl, priority)?);
        if let Some(level) = power {
            context.kgsl.set_power_level(context.id, level as u32)?;
        }
        let pool = Pool::new(context.clone());
        Ok(Self { context, copier: copy::load(&pool)?, pool, private: Mutex::default() })
    }

    /// Checks that the GPU is an Adreno 630, and does nothing to it.
    pub fn probe(system: impl System + 'static) -> Result<()> {
        check_gpu(&Kgsl::new(Box::new(system)))
    }

    /// Sleeps in the kernel until a submission has finished. A timeout of zero only looks.
    ///
    /// Work that has already finished takes no system call, and is a success even on a lost context.
    pub fn wait(&self, mark: u64, timeout: Duration) -> Result<()> {
        let last = self.submitted();
        require!(mark <= last, "submission {mark} has not been made; the last is {last}");
        self.context.wait(mark, timeout)
    }

    /// The mark of the last submission.
    pub fn submitted(&self) -> u64 {
        self.context.submitted()
    }

    /// The mark of the last submission that has finished. This takes no system call.
    pub fn finished(&self) -> u64 {
        self.context.finished()
    }

    /// Asks whether a GPU reset has ended the context.
    pub fn reset_status(&self) -> Result<Option<Reset>> {
        self.context.reset_status()
    }

    /// The number of ioctls made so far.
    pub fn ioctls(&self) -> u64 {
        self.context.kgsl.calls()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device(context {})", self.context.id)
    }
}

fn check_gpu(kgsl: &Kgsl) -> Result<()> {
    let chip_id = kgsl.chip_id().map_err(|error| error.errno().map_or(error, Error::NotKgsl))?;
    if chip_id >> u8::BITS == a630::MODEL { Ok(()) } else { Err(Error::UnsupportedGpu(chip_id)) }
}
