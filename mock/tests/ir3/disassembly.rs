//! The decoder against Mesa's disassembler.

use std::collections::BTreeSet;

use hcq_mock::ir3::Instruction;
use hcq_test_support::{Outcome, rows};
use serde::Deserialize;

use crate::machine::words;
use crate::mesa::mesa;
use crate::recorded;

/// Checks that each word is decoded, and prints as Mesa prints it.
pub fn assert_agreement(instructions: Vec<u64>) -> Outcome {
    let distinct = Vec::from_iter(BTreeSet::from_iter(instructions));
    let theirs = mesa()?.disassemble(&distinct).unwrap();
    // It remarks on bits that mean nothing, and does not mark half registers in shared and private transfers.
    assert_same(distinct.into_iter().zip(theirs), |text| {
        let text = text.split("\t; dontcare").next().unwrap();
        let local = ["ldl.", "stl.", "stp."].iter().any(|name| text.contains(name));
        if local { text.replace(" hr", " r") } else { text.to_owned() }
    });
    Ok(())
}

/// Checks every instruction of every kernel in a container.
pub fn assert_container_agrees(container: &[u8]) -> Outcome {
    let shaders = hcq_kgsl::shader::read(container).unwrap();
    assert_agreement(shaders.iter().flat_map(|shader| words(&shader.code)).collect())
}

fn assert_same(cases: impl Iterator<Item = (u64, String)>, respell: fn(&str) -> String) {
    let differences = cases.filter_map(|(word, theirs)| {
        let ours = Instruction::decode(word).map_or("unknown".to_owned(), |ours| ours.to_string());
        (respell(&ours) != respell(&theirs))
            .then(|| format!("{word:016x}: `{ours}`, but Mesa has `{theirs}`"))
    });
    let differences: Vec<_> = differences.collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

pub fn recorded_kernels_read_as_mesa_reads_them() -> Outcome {
    let kernels = recorded::kernels()?;
    assert_agreement(
        kernels.iter().flat_map(|kernel| words(&hex::decode(&kernel.binary_hex).unwrap())).collect(),
    )
}

#[derive(Deserialize)]
struct Case {
    word_hex: String,
    text: String,
}

fn accepted_cases() -> Outcome<Vec<(u64, String)>> {
    let cases = rows::<Case>("kgsl/ir3_disasm_cases.jsonl")?.into_iter();
    let cases = cases.map(|case| (u64::from_str_radix(&case.word_hex, 16).unwrap(), case.text));
    Ok(cases.filter(|&(word, _)| Instruction::decode(word).is_some()).collect())
}

pub fn accepted_cases_of_mesas_own_tests_read_the_same() -> Outcome {
    let cases = accepted_cases()?;
    assert_eq!(cases.len(), 109, "the rest are graphics, atomics, subgroups and indexed registers");
    // These texts are an assembler's input, with short floats and a free place for `(sat)`.
    assert_same(cases.into_iter(), |text| {
        let rest = text.replace("(sat)", "");
        let short = rest
            .strip_suffix(')')
            .filter(|rest| rest.starts_with("mov.f"))
            .map(|rest| rest.trim_end_matches('0'));
        format!("{} {}", short.unwrap_or(&rest), text.contains("(sat)"))
    });
    Ok(())
}

/// Flipping each bit of known words shows that no field is misplaced, and that none is ignored.
pub fn accepted_neighbours_of_known_words_read_the_same() -> Outcome {
    let known = accepted_cases()?.into_iter().map(|(word, _)| word);
    let neighbours = known.flat_map(|word| (0..64).map(move |bit| word ^ 1 << bit));
    let accepted: Vec<_> = neighbours.filter(|&word| Instruction::decode(word).is_some()).collect();
    assert!(accepted.len() > 2000, "{}", accepted.len());
    assert_agreement(accepted)
}
