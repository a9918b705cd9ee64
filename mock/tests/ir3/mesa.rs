//! Mesa's compiler, with this program as its helper, and a way to launch what it compiles.

use std::env;
use std::sync::OnceLock;

use hcq_kgsl::shader::{self, Parameter, Shader};
use hcq_mock::ir3::Dispatch;
use hcq_mock::shader::Fault;
use hcq_model::Mesa;
use hcq_test_support::{Outcome, Skip};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::machine::{Machine, words};

pub fn mesa() -> Outcome<Mesa> {
    static FOUND: OnceLock<Result<Mesa, String>> = OnceLock::new();
    let find = || {
        let library =
            Mesa { library: env::var_os("HCQ_MESA").map(Into::into), ..Mesa::default() }.find_library()?;
        Ok(Mesa { library: Some(library), helper: vec![env::current_exe().unwrap().into()] })
    };
    FOUND.get_or_init(find).clone().map_err(Skip)
}

/// Compiles one kernel, and checks the decoder on each of its instructions.
pub fn compile(source: &str) -> Outcome<Shader> {
    let containers = mesa()?.compile([source.to_owned()]).unwrap_or_else(|error| panic!("{error}"));
    let shader = shader::read(&containers[0]).unwrap().remove(0);
    hcq_test_decoders::ir3::assert_agreement(&mesa()?, words(&shader.code));
    Ok(shader)
}

/// An argument of a launch.
pub enum Argument {
    Buffer(Vec<u8>),
    Scalar(u32),
    /// Texels in rows of 64, of either 16-bit or 32-bit floats.
    Image {
        bytes: Vec<u8>,
        half: bool,
    },
}

pub fn buffer<T: IntoBytes + Immutable>(values: &[T]) -> Argument {
    Argument::Buffer(values.as_bytes().to_vec())
}

fn descriptor(address: u64, bytes: usize, half: bool) -> [u32; 16] {
    let (format, pitch) = if half { (98, 64 * 8) } else { (130, 64 * 16) };
    let height = bytes as u32 / pitch;
    let head = [format << 22 | 0o3210 << 4, height << 15 | 64, 1 << 29 | pitch << 7, 0];
    let mut words = [0; 16];
    words[..4].copy_from_slice(&head);
    words[4..6].copy_from_slice(&[address as u32, (address >> 32) as u32]);
    words
}

/// Runs a kernel, and gives what its first argument then holds.
pub fn launch<T: FromBytes>(
    shader: &Shader,
    groups: [u32; 3],
    group_size: [u32; 3],
    arguments: &[Argument],
) -> Result<Vec<T>, Fault> {
    const CLAMP_TO_BORDER: [u32; 4] = [3 << 5 | 3 << 8, 0, 0, 0];
    let mut machine = Machine::default();
    let mut constants = shader.constants.clone();
    let (mut textures, mut uavs) = (vec![[0; 16]; shader.textures()], vec![[0; 16]; shader.uavs()]);
    let mut set = |word: Option<u32>, values: &[u32]| {
        word.inspect(|&word| constants[word as usize..][..values.len()].copy_from_slice(values));
    };
    set(shader.group_count_word, &groups);
    let mut ranges = Vec::new();
    assert_eq!(shader.parameters.len(), arguments.len());
    for (parameter, argument) in shader.parameters.iter().zip(arguments) {
        let mut allocate = |bytes: &[u8]| {
            let address = machine.allocate(bytes);
            ranges.push((address, bytes.len()));
            address
        };
        match (*parameter, argument) {
            (Parameter::Scalar(word), Argument::Scalar(value)) => set(word, &[*value]),
            (Parameter::Pointer(word), Argument::Buffer(bytes)) => {
                set(word, &words(allocate(bytes).as_bytes()))
            }
            (Parameter::Image { texture, uav }, Argument::Image { bytes, half }) => {
                let descriptor = descriptor(allocate(bytes), bytes.len(), *half);
                texture.inspect(|&slot| textures[slot as usize] = descriptor);
                uav.inspect(|&slot| uavs[slot as usize] = descriptor);
            }
            _ => panic!("{parameter:?} does not take this argument"),
        }
    }
    let dispatch = Dispatch {
        code: machine.allocate(&shader.code),
        instructions: shader.code.len() as u32 / 8,
        full_registers: shader.full_registers,
        half_registers: shader.half_registers,
        merged_registers: shader.merged_registers,
        shared_bytes: shader.shared_bytes,
        private_bytes: shader.private_bytes,
        local_id_register: shader.local_id_register,
        group_id_register: shader.group_id_register,
        constants: &constants,
        textures: &textures,
        samplers: &vec![CLAMP_TO_BORDER; textures.len()],
        border_colors: machine.allocate(&[0; 128]),
        uavs: &uavs,
        groups,
        group_size,
        wave_budget: Some(1 << 20),
        ..Dispatch::default()
    };
    machine.run(&dispatch)?;
    Ok(words(&machine.bytes(ranges[0].0, ranges[0].1)))
}
