//! One body of tests for every device, which `cargo test` and `hcq selftest` both run.
//!
//! It has a counterpart of each test of tinygrad's `TestHCQ` and `TestProfiler`, under the same name.
//! Speeds are reported, and never asserted.

pub mod kernels;

mod copies;
mod launches;
mod limits;
mod peers;
mod profiles;
mod recordings;
mod shared;
mod signals;
mod subject;

pub use subject::Subject;

/// One test.
#[derive(Debug, Clone, Copy)]
pub struct Case {
    /// Its name.
    pub name: &'static str,
    check: fn(&Subject) -> Check,
}

/// How a test ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It passed, and perhaps measured something.
    Passed(Option<String>),
    /// It failed for this reason.
    Failed(String),
    /// The device cannot do this, or there is no second device.
    Skipped(String),
}

/// A test's body. It stops early with its outcome.
type Check<T = ()> = Result<T, Outcome>;

impl From<crate::Error> for Outcome {
    fn from(error: crate::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Case {
    /// Runs the test, and waits for whatever it left running.
    pub fn run(&self, subject: &Subject) -> Outcome {
        let outcome = (self.check)(subject).err().unwrap_or(Outcome::Passed(None));
        match (outcome, subject.device.synchronize()) {
            (Outcome::Passed(_), Err(error)) => error.into(),
            (outcome, _) => outcome,
        }
    }
}

/// Every test, from the most harmless to the least: no kernel runs before signals and copies have worked.
pub fn cases() -> impl Iterator<Item = Case> {
    [
        signals::CASES,
        copies::CASES,
        launches::CASES,
        limits::CASES,
        peers::CASES,
        recordings::CASES,
        shared::CASES,
        profiles::CASES,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// Declares a module's tests, each named after its function.
macro_rules! named {
    ($($function:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] =
            &[$(super::Case { name: stringify!($function), check: $function }),*];
    };
}

/// Fails the test unless the condition holds.
macro_rules! ensure {
    ($condition:expr) => {
        ensure!($condition, "not true: {}", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(super::Outcome::Failed(format!($($message)+)));
        }
    };
}
use {ensure, named};

/// Ends a test as passed, with something that it measured.
fn report(figure: String) -> Check {
    Err(Outcome::Passed(Some(figure)))
}

/// Fails the test at the first difference.
fn same<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) -> Check {
    let differs = |index: &usize| got.get(*index) != expected.get(*index);
    match (0..got.len().max(expected.len())).find(differs) {
        None => Ok(()),
        Some(index) => {
            let (got, expected) = (got.get(index), expected.get(index));
            Err(Outcome::Failed(format!("element {index} is {got:?}, but should be {expected:?}")))
        }
    }
}

/// Fails the test unless `result` is an error whose message has `words` in it.
fn refused<T>(result: crate::Result<T>, words: &str) -> Check {
    match result {
        Err(error) if error.to_string().contains(words) => Ok(()),
        Err(error) => Err(Outcome::Failed(format!("the error does not say {words:?}: {error}"))),
        Ok(_) => Err(Outcome::Failed(format!("there was no error that says {words:?}"))),
    }
}
