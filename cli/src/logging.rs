//! The log: what `RUST_LOG` asks for, and on request the drivers' last transfers and ioctls.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use log::{Level, LevelFilter, Log, Metadata, Record};

const REMEMBERED: usize = 100;

static TRAFFIC: Mutex<Option<VecDeque<String>>> = Mutex::new(None);

struct Logger(env_logger::Logger);

fn traffic() -> MutexGuard<'static, Option<VecDeque<String>>> {
    TRAFFIC.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_traffic(metadata: &Metadata<'_>) -> bool {
    metadata.level() == Level::Trace
        && ["hcq_usb", "hcq_kgsl"].iter().any(|driver| metadata.target().starts_with(driver))
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        is_traffic(metadata) || self.0.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if is_traffic(record.metadata())
            && let Some(lines) = &mut *traffic()
        {
            lines.drain(..lines.len().saturating_sub(REMEMBERED - 1));
            lines.push_back(record.args().to_string());
        }
        self.0.log(record);
    }

    fn flush(&self) {}
}

/// Sends warnings to standard error, or what `RUST_LOG` asks for, unless there is a log already.
pub fn start_log() {
    let logger = env_logger::Logger::from_env(env_logger::Env::new().default_filter_or("error,hcq=warn"));
    let level = logger.filter();
    if log::set_boxed_logger(Box::new(Logger(logger))).is_ok() {
        log::set_max_level(level);
    }
}

pub fn remember_traffic() {
    *traffic() = Some(VecDeque::new());
    log::set_max_level(LevelFilter::Trace);
}

/// Oldest first.
pub fn last_traffic() -> Vec<String> {
    traffic().iter().flatten().cloned().collect()
}
