//! Compares the Radeons' decoder with `llvm-objdump`.

use std::process::Command;
use std::{fs, iter};

use hcq_mock::rdna::{Generation, Instruction};
use hcq_test_support::{Outcome, program};

/// Runs a tool that must succeed, and gives its output.
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// LLVM's text and the words of each instruction of some code objects.
pub fn objdump(objects: &[&[u8]]) -> Outcome<Vec<(String, Vec<u32>)>> {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), program("llvm-objdump-19")?);
    for (number, object) in objects.iter().enumerate() {
        let file = folder.path().join(number.to_string());
        fs::write(&file, object).unwrap();
        command.arg(file);
    }
    let listing = output_of(command.args(["-d", "-z"]));
    let instruction = |line: &str| {
        let (text, comment) = line.split_once("//")?;
        let words = comment.split_whitespace().skip(1).map_while(|word| u32::from_str_radix(word, 16).ok());
        Some((text.trim().to_owned(), words.collect()))
    };
    Ok(String::from_utf8(listing).unwrap().lines().filter_map(instruction).collect())
}

/// The words of a line, without the encoding's suffix and cache policies, and with one way to write a number.
fn tokens(text: &str) -> Vec<String> {
    let is_policy =
        |word: &str| ["glc", "slc", "dlc", "th:", "scope:"].iter().any(|start| word.starts_with(start));
    // LLVM shows this field for some matrix products and not for others. It means nothing in any.
    let is_idle = |word: &&str| text.starts_with("v_wmma") && word.starts_with("op_sel_hi:");
    let text = Vec::from_iter(text.split(' ').filter(|word| !is_idle(word))).join(" ");
    let text = text.replace(" offset:0x0", "").replace("null", "0");
    let token = |word: &str| {
        let word = ["_dpp", "_e32", "_e64"].iter().fold(word, |word, suffix| word.trim_end_matches(suffix));
        let number = word.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
        number.map_or(word.to_owned(), |number| number.cast_signed().to_string())
    };
    text.split([' ', ',']).filter(|word| !word.is_empty() && !is_policy(word)).map(token).collect()
}

/// How our reading of an instruction differs from LLVM's, if it does.
pub fn disagreement(ours: &Instruction, text: &str, words: &[u32]) -> Option<String> {
    let compared = if ours.is_hint() { 1 } else { usize::MAX };
    let is_same = tokens(&ours.to_string()).into_iter().eq(tokens(text).into_iter().take(compared));
    (!is_same || ours.size() != 4 * words.len())
        .then(|| format!("{words:08x?}\n  LLVM: {text}\n  ours: {ours}"))
}

/// Checks every instruction of some code objects.
pub fn assert_agreement(generation: Generation, objects: &[&[u8]]) -> Outcome {
    let mut listing = objdump(objects)?;
    assert!(!listing.is_empty());
    listing.sort();
    listing.dedup();
    let check = |(text, words): &(String, Vec<u32>)| match Instruction::decode(
        generation,
        words.iter().copied().chain(iter::repeat(0)),
    ) {
        Ok(ours) => disagreement(&ours, text, words),
        Err(error) => Some(format!("{error}: {text}")),
    };
    let differences: Vec<String> = listing.iter().filter_map(check).collect();
    assert!(differences.is_empty(), "{} instructions differ:\n{}", differences.len(), differences.join("\n"));
    Ok(())
}
