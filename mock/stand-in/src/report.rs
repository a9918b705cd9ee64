//! What the mocks of this process counted and objected to, as JSON.

use std::ffi::{CString, c_char};
use std::path::Path;
use std::sync::{Once, OnceLock};
use std::{env, fs, process};

use hcq_mock::{Complaint, Complaints};
use serde_json::{Value, json};

use crate::mocks::MOCKS;

/// The process that made the mocks. A forked child has copies of them, but not their threads.
static OWNER: OnceLock<u32> = OnceLock::new();

pub fn save_at_exit() {
    extern "C" fn at_exit() {
        save();
    }
    OWNER.get_or_init(|| {
        // SAFETY: the function takes no arguments, and the C library runs it before this library is unloaded.
        unsafe { libc::atexit(at_exit) };
        process::id()
    });
}

/// Saves the first complaint at once, since a program that has met one may never reach its exit.
pub fn save_if_objecting(complaints: &Complaints) {
    static SAVED: Once = Once::new();
    if complaints.first().is_some() {
        SAVED.call_once(save);
    }
}

fn save() {
    let (Some(folder), true) = (env::var_os("HCQ_MOCK_REPORTS"), OWNER.get() == Some(&process::id())) else {
        return;
    };
    let file = Path::new(&folder).join(format!("{}.json", process::id()));
    if let Err(error) = fs::write(&file, devices().to_string()) {
        eprintln!("hcq mock: cannot write {}: {error}", file.display());
    }
}

fn devices() -> Value {
    let radeons = MOCKS.radeons.iter().filter_map(|(description, radeon)| {
        let radeon = radeon.get()?.as_ref().ok()?;
        let counts = radeon.counts();
        let counts = json!({
            "transfers": counts.transfers,
            "round_trips": counts.round_trips,
            "stream_bytes_out": counts.stream_bytes_out,
            "stream_bytes_in": counts.stream_bytes_in,
            "dma_bytes_out": counts.dma_bytes_out,
            "dma_bytes_in": counts.dma_bytes_in,
            "submissions": counts.doorbells,
            "dispatches": counts.dispatches,
            "instructions": counts.shader.instructions,
            "memory_bytes": counts.shader.bytes_read + counts.shader.bytes_written,
        });
        Some(device(description, counts, &radeon.complaints()))
    });
    let descriptors = MOCKS.descriptors.lock().clone();
    let adrenos = descriptors.iter().map(|(_, adreno)| {
        let counts = adreno.statistics();
        let counts = json!({
            "ioctls": counts.ioctls,
            "allocated_bytes": counts.allocated,
            "submissions": counts.submissions,
            "dispatches": counts.dispatches,
            "instructions": counts.work.instructions,
            "memory_bytes": counts.work.bytes_read + counts.work.bytes_written,
        });
        device(MOCKS.adreno.as_deref().unwrap_or_default(), counts, &adreno.complaints())
    });
    radeons.chain(adrenos).collect()
}

fn device(description: &str, counts: Value, complaints: &Complaints) -> Value {
    let breach =
        |it: &Complaint, count: u64| json!({ "rule": it.rule.name(), "detail": it.detail, "count": count });
    json!({
        "device": format!("mock:{description}"),
        "counts": counts,
        "complaints": Value::from_iter(complaints.first().map(|it| breach(it, 1))),
        "tolerated": Value::from_iter(complaints.tolerated().iter().map(|it| breach(&it.first, it.count))),
    })
}

/// The report so far, for a program that measures parts of itself. The caller frees it with `free`.
#[unsafe(no_mangle)]
extern "C" fn hcq_mock_report() -> *mut c_char {
    let text = CString::new(devices().to_string()).unwrap_or_default();
    // SAFETY: the text ends in a zero.
    unsafe { libc::strdup(text.as_ptr()) }
}
