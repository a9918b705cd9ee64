//! The mocks of this process. Each is made when the program first opens it.

use std::env;
use std::sync::{LazyLock, OnceLock};

use hcq_mock::OptionError;
use hcq_mock::adreno::Adreno;
use hcq_mock::radeon::Radeon;
use parking_lot::Mutex;

use crate::report;

pub struct Mocks {
    pub radeons: Vec<(String, OnceLock<Result<Radeon, OptionError>>)>,
    pub adreno: Option<String>,
    /// As with kgsl, each open descriptor has its own contexts and memory. It is known by its file's identity.
    pub descriptors: Mutex<Vec<(FileId, Adreno)>>,
}

/// A device and an inode.
pub type FileId = (u64, u64);

pub static MOCKS: LazyLock<Mocks> = LazyLock::new(|| {
    let devices = env::var("HCQ_MOCK_DEVICES").unwrap_or_default();
    let (adrenos, radeons): (Vec<_>, _) =
        devices.split_whitespace().map(String::from).partition(|device| device.starts_with(Adreno::NAME));
    Mocks {
        radeons: radeons.into_iter().map(|description| (description, OnceLock::new())).collect(),
        adreno: adrenos.into_iter().next(),
        descriptors: Mutex::default(),
    }
});

impl Mocks {
    pub fn radeon(&self, index: usize) -> Option<&Radeon> {
        let (description, radeon) = &self.radeons[index];
        // The program sleeps by itself, and not through the transport.
        let clock = if description.contains("wall-clock") { "" } else { ",wall-clock" };
        let made = radeon.get_or_init(|| Radeon::new(&format!("{description}{clock}")));
        announce(made.as_ref())
    }

    pub fn open_adreno(&self, file: FileId) -> Option<()> {
        let description = self.adreno.as_ref()?;
        // The program's cache instructions do not pass through this library.
        let caches = if description.contains("coherent-imports") { "" } else { ",coherent-imports" };
        let adreno = announce(Adreno::new(&format!("{description}{caches}")))?;
        self.descriptors.lock().push((file, adreno));
        Some(())
    }
}

fn announce<T>(made: Result<T, impl std::fmt::Display>) -> Option<T> {
    report::save_at_exit();
    made.inspect_err(|error| eprintln!("hcq mock: {error}")).ok()
}
