//! The host's side of a host buffer, on a device that cannot reach host memory.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::FromZeros;

use super::Region;
use crate::pages::Pages;
use crate::{Error, Result};

pub(super) enum HostSide {
    Own(Mutex<Vec<u8>>),
    Shared(Arc<Pages>),
}

impl HostSide {
    pub(super) fn zeroed(size: u64) -> Result<Self> {
        let bytes = u8::new_vec_zeroed(size as usize)
            .map_err(|_| Error::OutOfMemory { size, detail: "the host has no room for its copy".into() })?;
        Ok(Self::Own(bytes.into()))
    }

    pub(super) fn store(&self, offset: usize, bytes: &[u8]) {
        match self {
            Self::Own(own) => own.lock()[offset..][..bytes.len()].copy_from_slice(bytes),
            Self::Shared(pages) => pages.store(offset, bytes),
        }
    }

    pub(super) fn load(&self, offset: usize, bytes: &mut [u8]) {
        match self {
            Self::Own(own) => bytes.copy_from_slice(&own.lock()[offset..][..bytes.len()]),
            Self::Shared(pages) => pages.load(offset, bytes),
        }
    }

    /// Gives `send` the bytes of a region. Shared pages can change under a reference, so it gets a snapshot.
    pub(super) fn send<T>(&self, region: &Region, send: impl FnOnce(&[u8]) -> T) -> T {
        thread_local!(static SNAPSHOT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let (offset, size) = (region.offset as usize, region.size as usize);
        match self {
            Self::Own(own) => send(&own.lock()[offset..][..size]),
            Self::Shared(pages) => SNAPSHOT.with_borrow_mut(|snapshot| {
                snapshot.resize(size.max(snapshot.len()), 0);
                pages.load(offset, &mut snapshot[..size]);
                send(&snapshot[..size])
            }),
        }
    }
}
