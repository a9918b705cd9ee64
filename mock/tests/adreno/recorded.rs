//! The 20 kernels that tinygrad compiled and launched: from its own packets, and through our driver.

use hcq_kgsl::shader::{Parameter, Shader};
use hcq_kgsl::{Device, Errno, Format, Image, Memory, Program};
use hcq_mock::adreno::rules;
use hcq_test_support::{Outcome, Trial, rows, trials};
use serde::Deserialize;
use zerocopy::IntoBytes;

use crate::raw::{INTOLERANT, Raw};
use crate::spy::Spy;
use crate::{contents, exec, filled, run};

const UNUSED: u8 = 252;

pub fn trials() -> Vec<Trial> {
    trials![
        tinygrads_packets_give_the_expected_bytes,
        tinygrads_departures_are_refused_unless_tolerated,
        our_packets_give_the_expected_bytes,
    ]
}

/// A launch as tinygrad describes it.
#[derive(Deserialize)]
pub struct Launch {
    meta: Meta,
    pub global_size: [u32; 3],
    local_size: [u32; 3],
    args: Vec<Argument>,
    addrs: Addresses,
}

#[derive(Deserialize)]
struct Meta {
    image_size: usize,
    brnchstck: u32,
    shmem: u32,
    fregs: u32,
    hregs: u32,
    wgid: u8,
    lid: u8,
    wgsz: u8,
    buf_off: u32,
    ibo_cnt: u32,
    tex_to_image: Vec<u32>,
    imm_off: usize,
    imm_hex: String,
    constlen: usize,
}

#[derive(Deserialize)]
struct Argument {
    kind: String,
    dtype: String,
    #[serde(default)]
    shape: Vec<u32>,
    #[serde(alias = "value")]
    addr: u64,
    #[serde(default)]
    size: usize,
}

#[derive(Deserialize)]
struct Addresses {
    shader: u64,
    args: u64,
    dummy: u64,
}

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    #[serde(flatten)]
    pub launch: Launch,
    pub args_hex: String,
    pub dwords: Vec<u32>,
    binary_hex: String,
    inputs: Vec<Input>,
    expected: Expected,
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

pub fn cases() -> Outcome<Vec<Case>> {
    rows("kgsl/ir3_kernels.jsonl").inspect(|cases| assert_eq!(cases.len(), 20))
}

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

impl Launch {
    /// The addresses and scalars that tinygrad passed.
    pub fn arguments(&self) -> Vec<u64> {
        self.args.iter().map(|argument| argument.addr).collect()
    }

    /// Loads some code, or a kernel of the same length that does nothing.
    pub fn load(&self, device: &Device, code: Option<Vec<u8>>) -> Program {
        let Self { meta, args, .. } = self;
        let mut constants = vec![0; 4 * meta.constlen];
        let immediates = bytes(&meta.imm_hex);
        constants.as_mut_bytes()[meta.imm_off..][..immediates.len()].copy_from_slice(&immediates);
        let (mut word, mut images) = (meta.buf_off / 4, Vec::new());
        let mut words = |count| {
            word += count;
            Some(word - count)
        };
        let parameter = |argument: &Argument| match &*argument.kind {
            "buffer" => Parameter::Pointer(words(2)),
            "scalar" => Parameter::Scalar(words(1)),
            _ => {
                let index = images.len() as u32;
                images.push(argument.image());
                let texture = (0..).zip(&meta.tex_to_image).find(|(_, image)| *image + meta.ibo_cnt == index);
                Parameter::Image {
                    texture: texture.map(|(slot, _)| slot),
                    uav: (index < meta.ibo_cnt).then_some(index),
                }
            }
        };
        let used = |number: u8| (number != UNUSED).then_some(number);
        let shader = Shader {
            code: code.unwrap_or_else(|| crate::idle_kernel(meta.image_size).code),
            full_registers: meta.fregs,
            half_registers: meta.hregs,
            branch_stack: meta.brnchstck,
            shared_bytes: meta.shmem,
            local_id_register: used(meta.lid),
            group_id_register: used(meta.wgid),
            group_size_word: used(meta.wgsz).map(u32::from),
            parameters: args.iter().map(parameter).collect(),
            constants,
            ..Shader::default()
        };
        device.load(shader, self.local_size, &images).unwrap()
    }
}

impl Argument {
    fn image(&self) -> Image {
        let (format, pixel) =
            if self.dtype == "half" { (Format::Rgba16Float, 8) } else { (Format::Rgba32Float, 16) };
        Image { format, height: self.shape[0], width: self.shape[1], pitch: self.shape[1] * pixel }
    }
}

impl Case {
    fn check(&self, output: &[u8]) {
        let Expected { dtype, hex, atol, rtol } = &self.expected;
        let numbers = |bytes: &[u8]| -> Vec<f64> {
            match &**dtype {
                "float" => bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect(),
                "half" => {
                    bytes.as_chunks().0.iter().map(|&word| half::f16::from_le_bytes(word).into()).collect()
                }
                _ => bytes.iter().map(|&byte| byte.into()).collect(),
            }
        };
        let (ours, theirs) = (numbers(output), numbers(&bytes(hex)));
        assert_eq!(ours.len(), theirs.len(), "{}", self.name);
        for (index, (ours, theirs)) in ours.into_iter().zip(theirs).enumerate() {
            let close = ours == theirs || (ours - theirs).abs() <= atol + rtol * theirs.abs();
            assert!(close, "{}: element {index} is {ours}, not {theirs}", self.name);
        }
    }

    /// Lays everything out at the recorded addresses, and runs the recorded words unchanged.
    fn replay(&self, options: &str) -> (Raw, Result<Vec<u8>, Errno>) {
        let Launch { args, addrs, .. } = &self.launch;
        let raw = Raw::new(&format!("address={:#x},{options}", addrs.dummy));
        let area = raw.area(128 << 20, 0);
        area.write(addrs.shader, &*bytes(&self.binary_hex));
        area.write(addrs.args, &*bytes(&self.args_hex));
        self.inputs.iter().for_each(|input| area.write(args[input.slot].addr, &*bytes(&input.hex)));
        let outcome = raw.run(raw.context(INTOLERANT).unwrap(), &self.dwords);
        let output = outcome.map(|()| area.read(args[0].addr, args[0].size));
        (raw, output)
    }
}

fn tinygrads_packets_give_the_expected_bytes() -> Outcome {
    let mut broken = Vec::new();
    for case in cases()? {
        let (raw, output) = case.replay("tolerate=tinygrad");
        let complaints = raw.0.complaints();
        assert_eq!(complaints.first(), None, "{}", case.name);
        case.check(&output.unwrap());
        broken.extend(complaints.tolerated().iter().map(|breach| breach.first.rule));
    }
    let needless: Vec<_> = rules::TINYGRAD.iter().filter(|rule| !broken.contains(rule)).collect();
    assert!(needless.is_empty(), "tinygrad keeps {needless:?}");
    Ok(())
}

fn tinygrads_departures_are_refused_unless_tolerated() -> Outcome {
    let long = cases()?.into_iter().find(|case| case.name == "conv3x3_relu").unwrap();
    for &rule in rules::TINYGRAD {
        let others: Vec<_> =
            rules::TINYGRAD.iter().filter(|&&other| other != rule).map(|rule| rule.name()).collect();
        let (raw, output) = long.replay(&format!("tolerate={}", others.join("+")));
        assert_eq!(output, Err(Errno::EDEADLK), "{rule}");
        assert_eq!(raw.0.complaints().first().unwrap().rule, rule);
    }
    Ok(())
}

/// All of them go into one batch, so each meets the state that another left.
fn our_packets_give_the_expected_bytes() -> Outcome {
    let (cases, (spy, device)) = (cases()?, Spy::open("late=1"));
    let prepare = |case: &Case| {
        let memory: Vec<_> =
            case.launch.args.iter().map(|argument| filled(&device, &vec![0; argument.size])).collect();
        case.inputs.iter().for_each(|input| memory[input.slot].write(0, &bytes(&input.hex)).unwrap());
        (case.launch.load(&device, Some(bytes(&case.binary_hex))), memory)
    };
    let prepared: Vec<(Program, Vec<Memory>)> = cases.iter().map(prepare).collect();
    let launches = cases.iter().zip(&prepared).map(|(Case { launch, .. }, (program, memory))| {
        let value = |(argument, memory): (&Argument, &Memory)| {
            if argument.size == 0 { argument.addr } else { memory.address() }
        };
        exec(program, &Vec::from_iter(launch.args.iter().zip(memory).map(value)), launch.global_size)
    });
    let outcome = run(&device, &Vec::from_iter(launches));
    assert_eq!((spy.mock.complaints().first(), outcome), (None, Ok(())));
    cases.iter().zip(&prepared).for_each(|(case, (_, memory))| case.check(&contents(&memory[0])));
    Ok(())
}
