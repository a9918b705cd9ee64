//! Our system calls against tinygrad's.

use std::ptr::NonNull;

use hcq_kgsl::{CacheMode, CacheOp, abi};
use hcq_test_support::{Outcome, Trial, rows, trials};
use memmap2::MmapMut;
use serde_json::Value;
use zerocopy::FromBytes;

use crate::spy::{Call, Spy};
use crate::{TIMEOUT, encode};

pub fn trials() -> Vec<Trial> {
    trials![opening_makes_tinygrads_calls, each_later_step_makes_tinygrads_calls]
}

/// The calls of one of tinygrad's steps.
fn step(name: &str) -> Outcome<Vec<Call>> {
    let row = rows::<Value>("kgsl/ioctls.jsonl")?.into_iter().find(|row| row["step"] == name).unwrap();
    let call = |call: &Value| {
        let number = |key: &str| call[key].as_u64().unwrap();
        Some(match call["call"].as_str().unwrap() {
            "ioctl" => {
                let argument = hex::decode(call["arg_in_hex"].as_str().unwrap()).unwrap();
                Call::Ioctl { request: number("request") as u32, argument, pointed_to: Vec::new() }
            }
            "mmap" => Call::Map { offset: number("offset"), length: number("length") as usize },
            "munmap" => Call::Unmap { length: number("length") as usize },
            "dc_cvac" => Call::Cache(CacheOp::Clean, (64 * number("lines") as usize).next_multiple_of(4096)),
            _ => return None,
        })
    };
    Ok(masked(row["calls"].as_array().unwrap().iter().filter_map(call).collect()))
}

/// Zeroes the pointers, and the ids and addresses that a kernel hands out.
fn masked(mut calls: Vec<Call>) -> Vec<Call> {
    let varying = [
        (abi::DEVICE_GETPROPERTY.request, 8..16),
        (abi::SETPROPERTY.request, 8..16),
        (abi::MAP_USER_MEM.request, 32..40),
        (abi::GPU_COMMAND.request, 8..16),
        (abi::GPU_COMMAND.request, 56..60),
        (abi::DEVICE_WAITTIMESTAMP_CTXTID.request, 0..4),
        (abi::GPUOBJ_FREE.request, 16..20),
        (abi::SHAREDMEM_FREE.request, 0..8),
    ];
    for call in &mut calls {
        match call {
            Call::Ioctl { request, argument, pointed_to } => {
                pointed_to.clear();
                varying
                    .iter()
                    .filter(|(other, _)| other == request)
                    .for_each(|(_, range)| argument[range.clone()].fill(0));
            }
            Call::Map { offset, .. } => *offset = 0,
            _ => {}
        }
    }
    calls
}

/// The bytes of the one ioctl in some calls.
fn argument(calls: &mut [Call]) -> &mut [u8] {
    let [Call::Ioctl { argument, .. }] = calls else { panic!("{calls:?} is not one ioctl") };
    argument
}

fn opening_makes_tinygrads_calls() -> Outcome {
    let (theirs, (spy, _device)) = (step("open")?, Spy::open(""));
    let calls = spy.take_calls();
    let constraint = calls.iter().find_map(|call| match call {
        Call::Ioctl { request, pointed_to, .. } if *request == abi::SETPROPERTY.request => {
            Some(pointed_to.clone())
        }
        _ => None,
    });
    let (constraint, level) = abi::Constraint::read_from_prefix(constraint.as_ref().unwrap())
        .map(|(c, rest)| (c, rest.to_vec()))
        .unwrap();
    assert_eq!((constraint.type_, constraint.size, level), (1, 4, vec![1, 0, 0, 0]));

    // The differences: we ask where the timestamps start, and take 128 KiB for commands in place of 96 MiB.
    let (shared, own): (Vec<_>, Vec<_>) = masked(calls).into_iter().partition(|call| theirs.contains(call));
    let [Call::Ioctl { request: first, .. }, Call::Ioctl { request: second, .. }, Call::Map { length, .. }] =
        own[..]
    else {
        panic!("{own:?}");
    };
    assert_eq!(
        (first, second, length),
        (abi::CMDSTREAM_READTIMESTAMP_CTXTID.request, abi::GPUOBJ_ALLOC.request, 128 << 10)
    );
    assert_eq!(
        shared.len(),
        5,
        "the chip, a page and its mapping, the context and the power level: {shared:?}"
    );
    assert_eq!(spy.mock.statistics().allocated, 132 << 10);
    Ok(())
}

fn each_later_step_makes_tinygrads_calls() -> Outcome {
    let (spy, device) = Spy::open("late=1");
    let batch = encode(&device, &[]);
    let ours = || masked(spy.take_calls());
    let reversed = |calls: Vec<Call>| Vec::from_iter(calls.into_iter().rev());
    ours();

    let memory = device.allocate(5000, CacheMode::default()).unwrap();
    assert_eq!(ours(), step("alloc")?);

    let mut pages = MmapMut::map_anon(8192).unwrap();
    // SAFETY: the pages outlive the import, and are not touched again.
    let imported = unsafe { device.import_host(NonNull::from(&mut *pages)) }.unwrap();
    // We clean only once the kernel has accepted the pages.
    assert_eq!(ours(), reversed(step("import_user_memory")?));

    // Our closing signal is a second indirect buffer, so that a batch is never rewritten for it.
    let mut theirs = step("submit")?;
    argument(&mut theirs)[20] = 2;
    let mark = device.submit(&batch, TIMEOUT).unwrap();
    assert_eq!(ours(), theirs);

    // tinygrad waits for ever.
    let mut theirs = step("wait")?;
    device.wait(mark, TIMEOUT).unwrap();
    let mut waited = ours();
    let timeout = u32::read_from_bytes(&argument(&mut waited)[8..]).unwrap();
    assert!((1..=TIMEOUT.as_millis() as u32).contains(&timeout));
    argument(&mut theirs)[8..].copy_from_slice(&timeout.to_le_bytes());
    assert_eq!(waited, theirs);

    device.wait(mark, TIMEOUT).unwrap();
    assert_eq!(ours(), step("wait_already_signalled")?);

    // We unmap first. Either order frees the memory.
    drop(memory);
    assert_eq!(ours(), reversed(step("free")?));
    drop(imported);
    assert_eq!(ours(), step("free_imported")?);
    Ok(())
}
