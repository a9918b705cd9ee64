//! Compiles OpenCL C for Radeons with clang.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hcq::Target;

use super::process;

pub const FLAGS: &str = "-x cl -cl-std=CL2.0 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt --target=amdgcn-amd-amdhsa -nogpulib -O2 -c - -o -";
const DEADLINE: Duration = Duration::from_secs(600);
const INSTALL: &str = "sudo apt install clang-19";

/// The given compiler, or `clang-19` on the path, or else a newer one.
pub fn find_clang(given: Option<&Path>) -> Result<PathBuf, String> {
    let usual = (19..=30).map(|version| format!("clang-{version}").into());
    let names: Vec<PathBuf> = given.map_or_else(|| usual.collect(), |given| vec![given.to_owned()]);
    let search = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&search).filter(|folder| folder.is_absolute()).collect();
    let places = |name: &PathBuf| match name.components().count() {
        1 => folders.iter().map(|folder| folder.join(name)).collect(),
        _ => vec![name.clone()],
    };
    let missing =
        || format!("the compiler for Radeons, {}, is missing; to install it: {INSTALL}", names[0].display());
    names.iter().flat_map(places).find(|file| file.is_file()).ok_or_else(missing)
}

pub fn compile(clang: &Path, target: Target, source: &str) -> Result<Vec<u8>, String> {
    let mut command = Command::new(clang);
    // Clang would take further flags from this variable.
    command.args(FLAGS.split(' ')).arg(format!("-mcpu={target}")).env_remove("CCC_OVERRIDE_OPTIONS");
    let code = process::run(&mut command, source.as_bytes(), DEADLINE);
    let code = code.map_err(|error| format!("compiling for {target} failed: {error}"))?;
    match code.starts_with(b"\x7fELF") {
        true => Ok(code),
        false => Err(format!("{} gave no code object; to install clang: {INSTALL}", clang.display())),
    }
}
