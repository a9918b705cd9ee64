//! Ctrl-C. Work stops at its next step, so that GPUs are shut down and partial files removed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use hcq::Watch;

/// The exit status after an interruption, as a shell would give it.
pub const STATUS: u8 = 130;
/// A GPU that hangs is not waited for any longer.
const GRACE: Duration = Duration::from_secs(3);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn listen() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        INTERRUPTED.store(true, Ordering::Relaxed);
        thread::sleep(GRACE);
        process::exit(STATUS.into());
    })
}

pub fn has_come() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn watch() -> Watch {
    Watch::default().asking(has_come)
}
