//! Kernels that tinygrad compiled, with its argument blocks and numpy's results.

use half::f16;
use hcq_mock::ir3::Dispatch;
use hcq_test_support::{Outcome, rows};
use serde::Deserialize;

use crate::machine::{Machine, words};

#[derive(Deserialize)]
pub struct Recorded {
    name: String,
    meta: Meta,
    global_size: [u32; 3],
    local_size: [u32; 3],
    args: Vec<Argument>,
    addrs: Addresses,
    args_hex: String,
    pub binary_hex: String,
    inputs: Vec<Input>,
    expected: Expected,
}

#[derive(Deserialize)]
struct Meta {
    fregs: u32,
    hregs: u32,
    shmem: u32,
    wgid: u8,
    lid: u8,
    tex_off: usize,
    ibo_off: usize,
    samp_off: usize,
    samp_cnt: usize,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(default)]
    addr: u64,
    #[serde(default)]
    size: usize,
}

#[derive(Deserialize)]
struct Addresses {
    shader: u64,
    border_color: u64,
}

#[derive(Deserialize)]
struct Input {
    slot: usize,
    hex: String,
}

#[derive(Deserialize)]
struct Expected {
    dtype: String,
    hex: String,
    atol: f64,
    rtol: f64,
}

pub fn kernels() -> Outcome<Vec<Recorded>> {
    rows("kgsl/ir3_kernels.jsonl")
}

fn numbers(dtype: &str, bytes: &[u8]) -> Vec<f64> {
    match dtype {
        "float" => words::<f32>(bytes).into_iter().map(f64::from).collect(),
        "half" => words(bytes).into_iter().map(|bits| f16::from_bits(bits).to_f64()).collect(),
        "int" => words::<i32>(bytes).into_iter().map(f64::from).collect(),
        other => panic!("unknown type {other}"),
    }
}

fn run(kernel: &Recorded) -> Vec<u8> {
    let Recorded { meta, args, addrs, .. } = kernel;
    let (code, block) = (hex::decode(&kernel.binary_hex).unwrap(), hex::decode(&kernel.args_hex).unwrap());
    let mut machine = Machine::default();
    machine.place(addrs.shader, &code);
    machine.place(addrs.border_color, &[0]);
    machine.place(args[0].addr, &vec![0xa5; args[0].size]);
    for input in &kernel.inputs {
        machine.place(args[input.slot].addr, &hex::decode(&input.hex).unwrap());
    }
    let register = |number| Some(number).filter(|&number| number != 252);
    let dispatch = Dispatch {
        code: addrs.shader,
        instructions: code.len() as u32 / 8,
        full_registers: meta.fregs,
        half_registers: meta.hregs,
        shared_bytes: meta.shmem,
        local_id_register: register(meta.lid),
        group_id_register: register(meta.wgid),
        constants: &words(&block[..meta.tex_off]),
        textures: &words(&block[meta.tex_off..meta.ibo_off]),
        uavs: &words(&block[meta.ibo_off..meta.samp_off]),
        samplers: &words(&block[meta.samp_off..][..meta.samp_cnt * 16]),
        border_colors: addrs.border_color,
        groups: kernel.global_size,
        group_size: kernel.local_size,
        ..Dispatch::default()
    };
    machine.run(&dispatch).unwrap_or_else(|fault| panic!("{}: {fault}", kernel.name));
    machine.bytes(args[0].addr, args[0].size)
}

pub fn all_twenty_give_their_expected_results() -> Outcome {
    let kernels = kernels()?;
    assert_eq!(kernels.len(), 20);
    for kernel in &kernels {
        let Expected { dtype, hex, atol, rtol } = &kernel.expected;
        let (found, wanted) = (numbers(dtype, &run(kernel)), numbers(dtype, &hex::decode(hex).unwrap()));
        assert_eq!(found.len(), wanted.len());
        for (index, (found, wanted)) in found.into_iter().zip(wanted).enumerate() {
            let close = (found - wanted).abs() <= atol + rtol * wanted.abs();
            assert!(close, "{}[{index}] is {found}, not {wanted}", kernel.name);
        }
    }
    Ok(())
}
