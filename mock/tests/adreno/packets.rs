//! Our packets against tinygrad's and turnip's.

use std::collections::BTreeSet;

use hcq_kgsl::a6xx::*;
use hcq_kgsl::{Command, Device};
use hcq_test_support::{Outcome, Trial, rows, trials};
use serde_json::Value;
use zerocopy::IntoBytes;

use crate::recorded::{Launch, cases};
use crate::spy::{Item, Spy, items, peek};
use crate::{Step, exec, submit};

/// The words of the memory barrier that opens a batch.
const OPENING: usize = 9;

pub fn trials() -> Vec<Trial> {
    trials![
        signals_waits_timestamps_and_barriers_are_tinygrads_word_for_word,
        launches_are_tinygrads_but_for_the_listed_differences,
        a_submission_is_tinygrads_launch_without_its_wait,
        later_launches_omit_only_what_turnip_omits,
    ]
}

/// A device that records submissions and runs none, so that they may name the recorded addresses.
fn recorder() -> (Spy, Device) {
    let (spy, device) = Spy::open("");
    spy.log().swallow = true;
    (spy, device)
}

/// The words of a batch and of its closing signal.
fn words(spy: &Spy, device: &Device, steps: &[Step<'_>]) -> [Vec<u32>; 2] {
    submit(device, steps).unwrap();
    std::mem::take(&mut spy.log().buffers).try_into().unwrap()
}

fn parse<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn address([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn signals_waits_timestamps_and_barriers_are_tinygrads_word_for_word() -> Outcome {
    let ((spy, device), mut compared) = (recorder(), 0);
    for row in rows::<Value>("kgsl/commands.jsonl")? {
        let input = |name: &str| parse::<u64>(&row["inputs"][name]);
        let command = match row["op"].as_str().unwrap() {
            "memory_barrier" => Command::MemoryBarrier,
            "timestamp" => Command::Timestamp { address: input("timestamp_addr") },
            "signal" => Command::Signal { address: input("signal_addr"), value: input("value") as u32 },
            "wait" => Command::Wait { address: input("signal_addr"), value: input("value") as u32 },
            _ => continue,
        };
        let [mut ours, _] = words(&spy, &device, &[command]);
        let (flush_target, dummy) = ([ours[2], ours[3]], input("dummy_addr"));
        for at in 1..ours.len() {
            if ours[at - 1..=at] == flush_target {
                ours[at - 1..=at].copy_from_slice(&[dummy as u32, (dummy >> 32) as u32]);
            }
        }
        assert_eq!(ours[OPENING..], parse::<Vec<u32>>(&row["dwords"]), "{row}");
        compared += 1;
    }
    assert_eq!(compared, 10);
    Ok(())
}

/// Zeroes what depends on where the allocator put things.
fn without_addresses(words: &[u32]) -> Vec<Item> {
    let bases = [
        SP_CS_BASE,
        SP_CS_PVT_MEM_BASE,
        SP_CS_SAMPLER_BASE,
        SP_CS_TEXMEMOBJ_BASE,
        SP_CS_UAV_BASE,
        TPL1_CS_BORDER_COLOR_BASE,
    ];
    let mut items = items(words);
    for item in &mut items {
        match item {
            Item::Write(register, value) if bases.iter().any(|base| (*base..base + 2).contains(register)) => {
                *value = 0
            }
            Item::Run(CP_LOAD_STATE6_FRAG | CP_EVENT_WRITE, payload) if payload.len() > 2 => {
                payload[1..3].fill(0)
            }
            _ => {}
        }
    }
    items
}

/// The whole list of differences, as changes that turn tinygrad's launch into ours.
fn as_we_launch(theirs: &[u32], constant_vectors: u32) -> Vec<Item> {
    use CP_LOAD_STATE6_FRAG::{NUM_UNIT, STATE_BLOCK, STATE_TYPE};
    let (mut items, mut blocks) = (Vec::new(), 0);
    for mut item in without_addresses(theirs) {
        match &mut item {
            // Mesa's value for the A630. tinygrad writes 0.
            Item::Write(TPL1_DBG_ECO_CNTL, value) => *value = 0x10_8000,
            // tinygrad's length overflows its field, which then reads 0.
            Item::Write(SP_CS_CONST_CONFIG, value) => *value |= constant_vectors / 4,
            // As in turnip, a kernel with no private memory has no stack behind it.
            Item::Write(SP_CS_PVT_MEM_STACK_OFFSET, value) => *value = 0,
            // tinygrad names the constant that holds the workgroup's size. Mesa names no register here.
            Item::Write(SP_CS_CONST_CONFIG_0, value) if *value != 0xcc_c0cf => {
                *value = *value & !0xff00 | 0xfc00
            }
            Item::Run(CP_LOAD_STATE6_FRAG, payload) if STATE_BLOCK.get(payload[0]) == SB6_CS_SHADER => {
                let units = match (STATE_TYPE.get(payload[0]), NUM_UNIT.get(payload[0])) {
                    // tinygrad loads 4 KiB, which runs past its own argument block.
                    (ST6_CONSTANTS, _) => constant_vectors,
                    // Mesa preloads no more than the instruction cache holds.
                    (ST6_SHADER, units) => units.min(64),
                    (_, units) => units,
                };
                payload[0] = payload[0] & !NUM_UNIT.of(1023) | NUM_UNIT.of(units);
            }
            Item::Write(SP_CS_INSTR_SIZE, value) => blocks = *value,
            // Mesa's workaround for a program that is longer than that cache.
            Item::Write(SP_CS_CONFIG, _) if blocks > 64 => {
                items.extend([
                    item,
                    Item::Write(SP_PS_INSTR_SIZE, blocks),
                    Item::Run(CP_EVENT_WRITE, vec![DEBUG_LABEL]),
                ]);
                continue;
            }
            // As in turnip, the flush comes at the end of the submission and not after each launch.
            Item::Run(CP_EVENT_WRITE, _) => continue,
            _ => {}
        }
        items.push(item);
    }
    items
}

/// The bytes behind each load of constants or descriptors. `fetch` is given an address and a length.
fn loaded_state(words: &[u32], constant_vectors: u32, fetch: impl Fn(u64, usize) -> Vec<u8>) -> Vec<Vec<u8>> {
    use CP_LOAD_STATE6_FRAG::{NUM_UNIT, STATE_BLOCK, STATE_TYPE};
    let state = |item| {
        let Item::Run(CP_LOAD_STATE6_FRAG, payload) = item else { return None };
        let length = match (STATE_BLOCK.get(payload[0]), STATE_TYPE.get(payload[0])) {
            (SB6_CS_SHADER, ST6_SHADER) => return None,
            (SB6_CS_SHADER, ST6_CONSTANTS) => 16 * constant_vectors,
            (SB6_CS_TEX, ST6_SHADER) => 16 * NUM_UNIT.get(payload[0]),
            _ => 64 * NUM_UNIT.get(payload[0]),
        };
        Some(fetch(address([payload[1], payload[2]]), length as usize))
    };
    items(words).into_iter().filter_map(state).collect()
}

fn launches_are_tinygrads_but_for_the_listed_differences() -> Outcome {
    let commands = rows::<Value>("kgsl/commands.jsonl")?.into_iter().filter(|row| row["op"] == "exec");
    let all: Vec<_> = commands.chain(rows("kgsl/ir3_kernels.jsonl")?).collect();
    assert_eq!(all.len(), 25);
    let (spy, device) = recorder();
    for row in all {
        let (name, described) = (&row["name"], if row["op"] == "exec" { &row["inputs"] } else { &row });
        let (launch, theirs): (Launch, Vec<u32>) = (parse(described), parse(&row["dwords"]));
        let (vectors, block): (u32, u64) =
            (parse(&described["meta"]["constlen"]), parse(&described["addrs"]["args"]));
        let program = launch.load(&device, None);
        let [ours, _] = words(&spy, &device, &[exec(&program, &launch.arguments(), launch.global_size)]);
        assert_eq!(without_addresses(&ours[OPENING..]), as_we_launch(&theirs, vectors), "{name}");

        let their_block = hex::decode(parse::<String>(&row["args_hex"])).unwrap();
        let their_state = loaded_state(&theirs, vectors, |at, length| {
            their_block[(at - block) as usize..][..length].to_vec()
        });
        // SAFETY: the device keeps the pool that holds the argument block mapped.
        let our_state = loaded_state(&ours, vectors, |at, length| unsafe { peek(at, length) });
        assert_eq!(our_state, their_state, "{name}");
    }
    Ok(())
}

/// A context's submissions already run in order, so ours do not wait for the one before.
fn a_submission_is_tinygrads_launch_without_its_wait() -> Outcome {
    let row = rows::<Value>("kgsl/commands.jsonl")?.into_iter().find(|row| row["op"] == "launch").unwrap();
    let theirs: Vec<u32> = parse(&row["dwords"]);
    let (barrier, signal) = (&theirs[7..7 + OPENING], &theirs[theirs.len() - 11..]);
    let (spy, device) = recorder();
    words(&spy, &device, &[]);
    let [opening, closing] = words(&spy, &device, &[]);
    assert_eq!(without_addresses(&opening), without_addresses(barrier));
    assert_eq!(without_addresses(&closing), without_addresses(signal));
    assert_eq!(closing.as_bytes().len(), 44);
    Ok(())
}

/// The registers, opcodes and kinds of load in some packets.
fn kinds(words: &[u32]) -> BTreeSet<(u32, u32)> {
    let kind = |item| match item {
        Item::Run(CP_LOAD_STATE6_FRAG, payload) => {
            (CP_LOAD_STATE6_FRAG, CP_LOAD_STATE6_FRAG::STATE_TYPE.get(payload[0]))
        }
        Item::Write(code, _) | Item::Run(code, _) => (code, 0),
    };
    items(words).into_iter().map(kind).collect()
}

fn later_launches_omit_only_what_turnip_omits() -> Outcome {
    let (case, (spy, device)) = (cases()?.remove(0), recorder());
    let programs = [(); 2].map(|()| case.launch.load(&device, None));
    let [a, b] =
        programs.each_ref().map(|program| exec(program, &case.launch.arguments(), case.launch.global_size));
    let first = words(&spy, &device, std::slice::from_ref(&a))[0].len();
    let turnip: Vec<Value> = rows("kgsl/turnip_dispatches.jsonl")?;
    for (segment, steps, length) in [
        ("same pipeline, no barrier", vec![a.clone(), a.clone()], 29),
        ("bind B, no barrier", vec![a.clone(), b.clone()], 60),
        ("barrier, bind A", vec![b, Command::Barrier, a.clone()], 61),
        ("barrier, same pipeline", vec![a.clone(), Command::Barrier, a.clone()], 30),
    ] {
        let packets = &turnip.iter().find(|row| row["segment"] == segment).unwrap()["packets"];
        let theirs: Vec<u32> = packets
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|packet| parse::<Vec<u32>>(&packet["dwords"]))
            .collect();
        let ours = &words(&spy, &device, &steps)[0][first..];
        let omitted = &kinds(&case.dwords) - &kinds(ours);
        assert_eq!(&omitted & &kinds(&theirs), BTreeSet::new(), "{segment}");
        assert_eq!(ours.len(), length, "{segment}");
    }
    Ok(())
}
