//! Keeps Python responsive while a GPU is waited for.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hcq::Watch;
use pyo3::prelude::*;

/// How long the end of an object waits for its GPU to close.
const CLOSING: Duration = Duration::from_secs(2);

thread_local! {
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// A watch that runs Python's signal handlers, and stops the work if one raises an exception.
pub fn watch() -> Watch {
    Watch::default().asking(|| {
        let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        raised.map(|error| INTERRUPTION.set(Some(error))).is_some()
    })
}

/// The exception that stopped the work, if one did.
pub fn take_interruption(py: Python<'_>) -> PyResult<()> {
    INTERRUPTION.take().map_or_else(|| py.check_signals(), Err)
}

/// Owns something whose drop waits for a GPU. If that hangs, it is left to another thread.
pub struct Closing<T: Send + 'static>(Option<T>);

impl<T: Send> From<T> for Closing<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until the drop")
    }
}

impl<T: Send> DerefMut for Closing<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is there until the drop")
    }
}

impl<T: Send> Drop for Closing<T> {
    fn drop(&mut self) {
        let (value, (closed, wait)) = (self.0.take(), mpsc::channel::<()>());
        _ = thread::Builder::new().spawn(move || drop((value, closed)));
        _ = wait.recv_timeout(CLOSING);
    }
}
