//! Keeps a forked child away from its parent's GPU, whose descriptors and mappings it has inherited.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};

/// Rises in a child. Asking for the process's id would cost a system call.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A value that is only dropped in the process that made it.
pub(crate) struct Unforked<T: ?Sized> {
    value: Option<Box<T>>,
    forks: u32,
}

impl<T: ?Sized> Unforked<T> {
    pub(crate) fn new(value: Box<T>) -> Self {
        #[cfg(target_os = "linux")]
        watch_forks();
        Self { value: Some(value), forks: FORKS.load(Ordering::Relaxed) }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Ordering::Relaxed)
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn watch_forks() {
    static WATCHING: std::sync::Once = std::sync::Once::new();
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which a child may do at any time.
    WATCHING.call_once(|| _ = unsafe { nix::libc::pthread_atfork(None, None, Some(in_child)) });
}

impl<T: ?Sized> Deref for Unforked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is there until the drop")
    }
}

impl<T: ?Sized> DerefMut for Unforked<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("it is there until the drop")
    }
}

impl<T: ?Sized> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
