//! Tries every opcode of every format, with random fields, so that the tables are checked beyond what the
//! test kernels happen to use.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use fastrand::Rng;
use hcq_amdgpu::Chip;
use hcq_mock::rdna::{Dispatch, Instruction};
use hcq_test_decoders::rdna::{disagreement, objdump, output_of};
use hcq_test_support::{Outcome, Trial, program, trial};

use crate::machine::{CHIPS, Machine, generation};

const END: u32 = 0xbfb0_0000;

pub fn trials() -> Vec<Trial> {
    let of_chip = |chip| {
        [
            trial(format!("every_opcode_decodes_as_in_llvm_on_{chip}"), move || every_opcode(chip)),
            trial(format!("random_code_never_panics_on_{chip}"), move || random_code(chip)),
        ]
    };
    CHIPS.into_iter().flat_map(of_chip).collect()
}

/// The fixed bits of a format, the place and width of its opcode, and the bits to vary in each word. Scalar
/// registers stay aligned and vector ones in the lower half, since LLVM prints the others its own way.
type Format = (u32, u32, u32, [u32; 3]);

fn formats(chip: Chip) -> Vec<Format> {
    let mut formats = vec![
        (0x8000_0000, 23, 7, [0x003c_3c3c, 0, 0]),
        (0xbe80_0000, 8, 8, [0x003c_003c, 0, 0]),
        (0xbf00_0000, 16, 7, [0x0000_3c3c, 0, 0]),
        (0xb000_0000, 23, 5, [0x003c_7f00, 0, 0]),
        (0xbf80_0000, 16, 7, [0x0000_c000, 0, 0]),
        (0x0000_0100, 25, 6, [0x00fe_fe7f, 0, 0]),
        (0x7e00_0100, 9, 7, [0x007e_007f, 0, 0]),
        (0x7c00_0100, 17, 8, [0x0000_fe7f, 0, 0]),
        (0xd400_0000, 16, 10, [0x0000_003e, 0x04f1_793c, 0]),
        (0xd400_0000, 16, 10, [0x0000_003e, 0x0001_793c, 0]),
        (0xd400_007e, 16, 8, [0, 0x0001_793c, 0]),
        (0xd580_0000, 16, 7, [0x0000_003e, 0x0000_013c, 0]),
        (0xcc00_4000, 16, 7, [0x0000_003e, 0x1cf3_793c, 0]),
        (0xc800_0000, 17, 9, [0x0000_ff3f, 0x3e3e_ff3f, 0]),
        (0xd800_041f, 18, 8, [0, 0x3f3f_3f3f, 0]),
        (0xf400_0000, 13, 11, [0x0000_0c0f, 0x0000_fffc, 0]),
    ];
    if chip == Chip::Gfx1100 {
        formats.push((0xdc00_0000, 16, 9, [0x0000_4fff, 0x3f3c_3f3f, 0]));
        formats.push((0xdc00_0000, 16, 9, [0x0000_0fff, 0x3f7c_3f3f, 0]));
    } else {
        let flat = [0xec00_007c, 0xed00_0000, 0xed00_007c, 0xee00_0000, 0xee00_007c];
        formats.extend(flat.map(|bits| (bits, 14, 8, [0x0000_003c, 0x1f12_003f, 0xffff_ff3f])));
    }
    formats
}

/// LLVM wants unused fields clear or full, so the bytes of a sample are at random one of those, or random.
fn samples(chip: Chip) -> BTreeSet<Vec<u32>> {
    let mut rng = Rng::with_seed(2);
    let mut samples = BTreeSet::new();
    for (fixed, low, width, varied) in formats(chip) {
        for number in (0..1 << width).flat_map(|number| [number; 100]) {
            let mut byte = |_| [0, 0, 0xff, rng.u8(..)][rng.usize(..4)];
            let mut words = varied.map(|mask| mask & u32::from_le_bytes(std::array::from_fn(&mut byte)));
            words[0] |= fixed | number << low;
            if let Ok(ours) = Instruction::decode(generation(chip), words.into_iter()) {
                samples.insert(words[..ours.size() / 4].to_vec());
            }
        }
    }
    samples
}

fn every_opcode(chip: Chip) -> Outcome {
    let samples = samples(chip);
    // A label before each sample makes the disassembler start afresh there.
    let mut source = String::new();
    for (index, words) in samples.iter().enumerate() {
        writeln!(source, "sample{index}:").unwrap();
        words.iter().for_each(|word| writeln!(source, ".long {word}").unwrap());
    }
    let decode = |words: &[u32]| Instruction::decode(generation(chip), words.iter().copied()).unwrap();
    let mut unconfirmed: BTreeSet<&str> = samples.iter().map(|words| decode(words).mnemonic()).collect();
    let opcodes = unconfirmed.len();
    let mut differences = Vec::new();
    for (text, words) in objdump(&[&assemble(chip, &source)?])? {
        // LLVM refuses some samples, and names the target of a branch that lands on another.
        if samples.contains(&words)
            && ![".long", "/*", "sample"]
                .iter()
                .any(|mark| text.split(' ').any(|word| word.contains(mark) && !word.starts_with("s_")))
        {
            let ours = decode(&words);
            unconfirmed.remove(ours.mnemonic());
            differences.extend(disagreement(&ours, &text, &words));
        }
    }
    assert!(differences.is_empty(), "{} samples differ:\n{}", differences.len(), differences.join("\n"));
    assert!(unconfirmed.is_empty(), "LLVM knows no sample of {unconfirmed:?}");
    assert!(opcodes > 600, "only {opcodes} opcodes were tried");
    println!("{opcodes} opcodes on {chip}");
    Ok(())
}

pub fn assemble(chip: Chip, source: &str) -> Outcome<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, source).unwrap();
    let options = ["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={chip}"), "-filetype=obj", "-o", "-"];
    Ok(output_of(program("llvm-mc-19")?.args(options).arg(file.path())))
}

/// Any instruction at all must run or give a fault.
fn random_code(chip: Chip) -> Outcome {
    let (mut rng, formats) = (Rng::with_seed(3), formats(chip));
    let mut finished = 0;
    for _ in 0..20_000 {
        let (fixed, low, width, _) = *rng.choice(&formats).unwrap();
        let first = fixed & 0xff00_0000 | rng.u32(..1 << (low + width).max(24));
        let words = [first, rng.u32(..) & rng.choice([u32::MAX, 0xe7ff_ffff]).unwrap(), rng.u32(..)];
        let Ok(instruction) = Instruction::decode(generation(chip), words.into_iter()) else { continue };
        let code = words[..instruction.size() / 4].iter().chain([&END]).flat_map(|word| word.to_le_bytes());
        let mut machine = Machine::default();
        let dispatch = machine.launch(chip, &code.collect::<Vec<_>>(), &[0]);
        let dispatch = Dispatch { rsrc1: dispatch.rsrc1 | 31, ..dispatch };
        assert!(!instruction.to_string().is_empty());
        finished += usize::from(dispatch.run(&mut machine, &|| true).is_ok());
    }
    assert!(finished > 2000, "only {finished} instructions ran");
    Ok(())
}
