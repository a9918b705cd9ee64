//! Reads the newest message of a msgq queue (`msgq/msgq.h` in commaai/msgq).
//!
//! It does not enrol as a reader, since the server would then wake it with `SIGUSR2`, and a library cannot own a
//! signal. Announcements have one size, so the newest is just before the write pointer.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::camera::require;
use crate::{Error, Result};

/// Its high half counts laps.
const WRITE_POINTER: u64 = 8;
const HEADER: u64 = 384;

/// A message's length, and then `VisionIpcPacket`.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Announcement {
    length: u64,
    pub(super) server: u64,
    pub(super) index: u64,
    pub(super) frame: u32,
    _padding: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    _valid: u64,
}

const SIZE: u64 = size_of::<Announcement>() as u64;

pub(super) struct Announcements {
    path: PathBuf,
    file: Option<File>,
    /// The write pointer and the server of the last one.
    seen: (u64, u64),
}

impl Announcements {
    pub(super) fn new(path: PathBuf) -> Self {
        let mut announcements = Self { path, file: None, seen: (0, 0) };
        // Whatever is there already is old.
        _ = announcements.newest(true);
        announcements
    }

    /// `reopen` finds a file that has replaced the old one.
    pub(super) fn newest(&mut self, reopen: bool) -> Result<Option<Announcement>> {
        if reopen || self.file.is_none() {
            self.file = match File::open(&self.path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
                file => Some(file.map_err(Error::file(&self.path))?),
            };
        }
        let (Some(file), mut pointer, mut message) = (&self.file, 0u64, Announcement::new_zeroed()) else {
            return Ok(None);
        };
        // A queue that is being made is still empty.
        if file.read_exact_at(pointer.as_mut_bytes(), WRITE_POINTER).is_err()
            || pointer as u32 == 0
            || (pointer == self.seen.0 && !reopen)
        {
            return Ok(None);
        }
        let start = u64::from(pointer as u32).checked_sub(SIZE);
        let is_whole =
            start.is_some_and(|start| file.read_exact_at(message.as_mut_bytes(), HEADER + start).is_ok());
        if std::mem::replace(&mut self.seen, (pointer, message.server)) == self.seen {
            return Ok(None);
        }
        require!(
            is_whole && message.length == SIZE - 8,
            "{} ends in a malformed announcement",
            self.path.display()
        );
        Ok(Some(message))
    }
}
