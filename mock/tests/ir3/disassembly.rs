//! The decoder against Mesa's disassembler.

use hcq_mock::ir3::Instruction;
use hcq_test_decoders::ir3::{assert_agreement, assert_same};
use hcq_test_support::{Outcome, rows};
use serde::Deserialize;

use crate::machine::words;
use crate::mesa::mesa;
use crate::recorded;

pub fn recorded_kernels_read_as_mesa_reads_them() -> Outcome {
    let kernels = recorded::kernels()?;
    let instructions = kernels.iter().flat_map(|kernel| words(&hex::decode(&kernel.binary_hex).unwrap()));
    assert_agreement(&mesa()?, instructions);
    Ok(())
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
    assert_agreement(&mesa()?, accepted);
    Ok(())
}
