//! The kgsl driver and the mock Adreno, against each other and against what tinygrad and Mesa do.

#![allow(unsafe_code, reason = "these tests make and intercept system calls")]

mod commands;
mod failures;
mod kernel;
mod memory;
mod packets;
mod raw;
mod recorded;
mod spy;
mod strict;
mod traces;

use std::process::ExitCode;
use std::time::Duration;

use hcq_kgsl::shader::Shader;
use hcq_kgsl::{Batch, CacheMode, Command, Device, Memory, Program};

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let driver = [commands::trials(), failures::trials(), memory::trials()];
    let evidence = [packets::trials(), recorded::trials(), traces::trials()];
    hcq_test_support::run(
        driver.into_iter().chain(evidence).chain([kernel::trials(), strict::trials()]).flatten(),
    )
}

/// A launch or any other command.
type Step<'a> = Command<'a, std::vec::IntoIter<u64>>;

fn exec<'a>(program: &'a Program, arguments: &[u64], groups: [u32; 3]) -> Step<'a> {
    Command::Exec { program, arguments: Vec::from(arguments).into_iter(), groups }
}

fn copy(target: &Memory, source: &Memory) -> Step<'static> {
    Command::Copy { target: target.address(), source: source.address(), size: source.size() as u64 }
}

fn submit(device: &Device, steps: &[Step<'_>]) -> hcq_kgsl::Result<u64> {
    device.submit(&encode(device, steps), TIMEOUT)
}

fn encode(device: &Device, steps: &[Step<'_>]) -> Batch {
    device.encode(steps.iter().cloned()).unwrap()
}

fn run(device: &Device, steps: &[Step<'_>]) -> hcq_kgsl::Result<()> {
    device.wait(submit(device, steps)?, TIMEOUT)
}

/// Write-combined memory that holds some bytes.
fn filled(device: &Device, bytes: &[u8]) -> Memory {
    let memory = device.allocate(bytes.len(), CacheMode::WriteCombine).unwrap();
    memory.write(0, bytes).unwrap();
    memory
}

fn contents(memory: &Memory) -> Vec<u8> {
    let mut bytes = vec![0; memory.size()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

/// A kernel of so many bytes whose first instruction is `end`.
fn idle_kernel(size: usize) -> Shader {
    let mut code = 0x0300_0000_0000_0000_u64.to_le_bytes().to_vec();
    code.resize(size, 0);
    Shader { name: "idle".into(), code, full_registers: 1, ..Shader::default() }
}

#[track_caller]
fn assert_mentions(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{message:?} does not mention {part:?}");
}
