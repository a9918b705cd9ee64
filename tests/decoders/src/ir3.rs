//! Compares the Adreno's decoder with Mesa's disassembler.

use std::collections::BTreeSet;

use hcq_mock::ir3::Instruction;
use hcq_model::Mesa;

/// The instructions of all kernels in a container.
pub fn instructions(container: &[u8]) -> Vec<u64> {
    let code = hcq_kgsl::shader::read(container).unwrap().into_iter().flat_map(|shader| shader.code);
    Vec::from_iter(code).as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

/// Checks that each word is decoded, and prints as Mesa prints it.
pub fn assert_agreement(mesa: &Mesa, instructions: impl IntoIterator<Item = u64>) {
    let distinct = Vec::from_iter(BTreeSet::from_iter(instructions));
    let theirs = mesa.disassemble(&distinct).unwrap();
    assert!(!distinct.is_empty() && theirs.len() == distinct.len());
    // It remarks on bits that mean nothing, and does not mark half registers in shared and private transfers.
    assert_same(distinct.into_iter().zip(theirs), |text| {
        let text = text.split("\t; dontcare").next().unwrap();
        let local = ["ldl.", "stl.", "stp."].iter().any(|name| text.contains(name));
        if local { text.replace(" hr", " r") } else { text.to_owned() }
    });
}

/// Checks that each word prints as its text, once both are respelled.
pub fn assert_same(cases: impl Iterator<Item = (u64, String)>, respell: fn(&str) -> String) {
    let differences = cases.filter_map(|(word, theirs)| {
        let ours = Instruction::decode(word).map_or("unknown".to_owned(), |ours| ours.to_string());
        (respell(&ours) != respell(&theirs))
            .then(|| format!("{word:016x}: `{ours}`, but Mesa has `{theirs}`"))
    });
    let differences: Vec<_> = differences.collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
