//! The driver's register declarations against AMD's tables.

use std::collections::{BTreeMap, BTreeSet};

use hcq_amdgpu::Chip;
use hcq_test_support::{Outcome, rows};
use serde::Deserialize;

use crate::rig::{declarations, tests};

tests! { each_chip: [], once: [declarations_match_amds_tables] }

#[derive(Deserialize)]
struct Row {
    name: String,
    ip: String,
    segment: usize,
    offset: u32,
    fields: BTreeMap<String, (u32, u32)>,
}

impl Row {
    /// Whether this is `name`, but for what differs between generations.
    fn is_named(&self, name: &str) -> bool {
        let prefixes = ["reg", "mm", "regMP0_SMN_", "regMPASP_SMN_", "regGDC_S2A0_"];
        let ours = prefixes.iter().filter_map(|prefix| self.name.strip_prefix(prefix)?.strip_prefix(name));
        ours.into_iter().any(|rest| rest.is_empty() || rest == "_LO32")
    }

    fn field(&self, name: &str) -> Option<(u32, u32)> {
        [name.into(), format!("s2a_doorbell_port0_{name}")]
            .iter()
            .find_map(|name| self.fields.get(name))
            .copied()
    }
}

fn declarations_match_amds_tables() -> Outcome {
    let mut tables = Vec::new();
    for chip in Chip::ALL {
        tables.push((chip, rows::<Row>(&format!("amd/registers_{chip}.jsonl"))?));
    }
    let mut mismatches = Vec::new();
    for (name, register) in declarations() {
        let rows: Vec<_> = tables
            .iter()
            .filter_map(|(chip, rows)| Some((chip, rows.iter().find(|row| row.is_named(&name))?)))
            .collect();
        if rows.is_empty() {
            mismatches.push(format!("{name} is in no table"));
        }
        for (chip, row) in &rows {
            let ours = (format!("{:?}", register.block).to_uppercase(), register.place(chip.generation()));
            if ours != (row.ip.clone(), (row.segment, row.offset)) {
                mismatches.push(format!("{name} on {chip} is not at {ours:x?}"));
            }
        }
        for &(field, low, high) in register.fields {
            // A field starts at the same bit wherever it exists, and we declare the widest.
            let theirs: BTreeSet<_> = rows.iter().filter_map(|(_, row)| row.field(field)).collect();
            if theirs.last() != Some(&(low, high)) || theirs.iter().any(|bits| bits.0 != low) {
                mismatches.push(format!("{name}.{field} is {theirs:?}, not {low}..={high}"));
            }
        }
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
    Ok(())
}
