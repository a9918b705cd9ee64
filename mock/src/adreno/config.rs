//! The mock's options.

use super::{Adreno, rules};
use crate::options::Options;
use crate::schedule::Late;
use crate::{OptionError, Rule};

const A630: u32 = 0x0603_0001;
/// Where kgsl starts the addresses that it chooses for a 64-bit process.
const FIRST_ADDRESS: u64 = 0x5_0000_0000;
/// The memory of a comma 3X, in MiB.
const MEMORY: u32 = 4096;

pub struct Config {
    pub late: Option<Late>,
    pub tolerated: Vec<Rule>,
    pub traits: Traits,
    pub faults: Faults,
}

/// How this kernel and GPU differ from others.
#[derive(Clone, Copy)]
pub struct Traits {
    pub chip_id: u32,
    pub memory: u64,
    pub first_address: u64,
    /// The timestamp that a new context has just passed.
    pub timestamp: u32,
    /// Whether `mmapsize` includes a guard page.
    pub guard_page: bool,
    /// Whether `USE_CPU_MAP` is granted.
    pub cpu_map: bool,
    /// Whether the caches of the processor and the GPU are left out.
    pub coherent: bool,
    /// Leaves out only the processor's cache of imports, which no system call maintains.
    pub coherent_imports: bool,
}

/// What goes wrong, and at which submission, counting from 1.
#[derive(Clone, Copy)]
pub struct Faults {
    pub lose: Option<u64>,
    pub hang: Option<u64>,
    pub recover: Option<u64>,
    /// A signal interrupts one wait in this many.
    pub interrupt: Option<u64>,
}

impl Config {
    pub fn parse(description: &str) -> Result<Self, OptionError> {
        let (name, mut options) = Options::parse(description);
        if name != Adreno::NAME {
            return Err(OptionError::UnknownModel { name: name.into(), known: Adreno::NAME.into() });
        }
        let hex = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let page = |text: &str| hex(text).filter(|&address| address < 1 << 48 && address % 4096 == 0);
        let config = Self {
            late: Late::from_options(&mut options)?,
            tolerated: options.tolerated(rules::ALL, rules::TINYGRAD)?,
            traits: Traits {
                chip_id: options
                    .take("chip", "a chip id such as 0x06030001", |text| hex(text)?.try_into().ok())?
                    .unwrap_or(A630),
                memory: u64::from(options.number("memory")?.unwrap_or(MEMORY)) << 20,
                first_address: options
                    .take("address", "the address of a page, such as 0x500000000", page)?
                    .unwrap_or(FIRST_ADDRESS),
                timestamp: options.number("timestamp")?.unwrap_or(0),
                guard_page: options.flag("guard_page")?,
                cpu_map: !options.flag("no_cpu_map")?,
                coherent: options.flag("coherent")?,
                coherent_imports: options.flag("coherent-imports")?,
            },
            faults: Faults {
                lose: options.ordinal("lose")?,
                hang: options.ordinal("hang")?,
                recover: options.ordinal("recover")?,
                interrupt: options.ordinal("interrupt")?,
            },
        };
        options.finish().map(|()| config)
    }
}

impl Traits {
    pub fn caches_imports(&self) -> bool {
        !self.coherent && !self.coherent_imports
    }
}
