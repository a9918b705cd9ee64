//! A test harness in which a test can be skipped for want of a tool, an adapter or outside data.
//!
//! A test target that uses it sets `harness = false` and ends its `main` with [`run`]. A skipped test
//! shows as `ignored` with its reason. With `HCQ_TEST_NO_SKIP` set, as in CI, it fails.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

pub use libtest_mimic::Trial;
use libtest_mimic::{Arguments, Completion};
use serde::de::DeserializeOwned;

/// Why a test cannot run here. Failures are panics, as in any test.
#[derive(Debug)]
pub struct Skip(pub String);

/// The result of a test, or of looking for something that it needs.
pub type Outcome<T = ()> = Result<T, Skip>;

/// Makes one test.
pub fn trial(name: impl Into<String>, body: impl FnOnce() -> Outcome + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || match body() {
        Ok(()) => Ok(Completion::Completed),
        Err(Skip(reason)) if env::var_os("HCQ_TEST_NO_SKIP").is_some() => {
            Err(format!("would be skipped: {reason}").into())
        }
        Err(Skip(reason)) => Ok(Completion::ignored_with(reason)),
    })
}

/// Makes a list of tests from functions, each named after its function.
#[macro_export]
macro_rules! trials {
    ($($function:path),* $(,)?) => {
        vec![$($crate::trial(stringify!($function), $function)),*]
    };
}

/// Runs the tests as the command line asks.
pub fn run(trials: impl IntoIterator<Item = Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().collect()).exit_code()
}

/// As [`run`], on this thread alone.
pub fn run_in_turn(trials: impl IntoIterator<Item = Trial>) -> ExitCode {
    libtest_mimic::run(
        &Arguments { test_threads: Some(1), ..Arguments::from_args() },
        trials.into_iter().collect(),
    )
    .exit_code()
}

/// A file of the outside test data, whose folder `HCQ_TEST_DATA` names.
pub fn data(name: &str) -> Outcome<PathBuf> {
    Ok(folder("HCQ_TEST_DATA")?.join(name))
}

/// The rows of a JSON Lines file of the outside test data.
pub fn rows<T: DeserializeOwned>(name: &str) -> Outcome<Vec<T>> {
    let text = fs::read_to_string(data(name)?).unwrap_or_else(|error| panic!("{name}: {error}"));
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{name}: {error}"));
    Ok(text.lines().map(parse).collect())
}

/// A generated model or reference file, in the folder that `HCQ_TEST_MODELS` names.
pub fn model(name: &str) -> Outcome<PathBuf> {
    Ok(folder("HCQ_TEST_MODELS")?.join(name))
}

/// A command for a program on the path.
pub fn program(name: &str) -> Outcome<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.map(Command::new).ok_or_else(|| Skip(format!("{name} is not on the path")))
}

/// The folder of AMD's real firmware files.
pub fn firmware() -> Outcome<&'static Path> {
    let folder = Path::new("/lib/firmware/amdgpu");
    let installed = ["psp_14_0_3_sos.bin", "psp_14_0_3_sos.bin.zst"].iter().any(|f| folder.join(f).exists());
    installed.then_some(folder).ok_or_else(|| Skip(format!("{} lacks the RDNA4 files", folder.display())))
}

fn folder(variable: &str) -> Outcome<PathBuf> {
    env::var_os(variable).map(PathBuf::from).ok_or_else(|| Skip(format!("{variable} is not set")))
}
