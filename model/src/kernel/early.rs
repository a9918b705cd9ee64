//! Starts a kernel's loads as early as they can be.
//!
//! At batch 1 a kernel is a few trips to memory, one after another. Weights can be fetched while the last kernel
//! still runs, and what the ending needs, such as a residual, along with the first inputs.

use std::collections::{HashMap, HashSet};

use super::ir::{Expr, Kernel, Memory, Statement, Value};

/// The registers that early loads of each kind may fill.
const MAX_WORDS: usize = 80;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    BeforeWait,
    AfterWait,
    InPlace,
}

pub fn hoist(mut kernel: Kernel) -> Kernel {
    // The values that depend on no memory, with the places of their statements.
    let (mut free, mut words) = (HashMap::new(), [0; 2]);
    let mut stages = vec![Stage::InPlace; kernel.body.len()];
    let mut needed: Vec<Value> = Vec::new();
    for (place, statement) in kernel.body.iter().enumerate() {
        match statement {
            Statement::Let(_, Expr::Read(_) | Expr::Exchange(..)) => {}
            Statement::Let(value, expression)
                if expression.operands().all(|operand| free.contains_key(&operand)) =>
            {
                free.insert(*value, (place, *expression));
            }
            Statement::Load { values, memory: Memory::Buffer(buffer), index } if free.contains_key(index) => {
                let buffer = kernel.buffers[*buffer];
                let stage = if buffer.constant { Stage::BeforeWait } else { Stage::AfterWait };
                words[stage as usize] +=
                    (values.len() * kernel.loaded(values[0], buffer.array).bytes()).div_ceil(4);
                if words[stage as usize] <= MAX_WORDS {
                    stages[place] = stage;
                    needed.push(*index);
                }
            }
            _ => {}
        }
    }
    let mut seen = HashSet::new();
    while let Some(value) = needed.pop() {
        if seen.insert(value) {
            let (place, expression) = free[&value];
            stages[place] = Stage::BeforeWait;
            needed.extend(expression.operands());
        }
    }
    let mut staged: Vec<_> = stages.into_iter().zip(kernel.body).collect();
    staged.sort_by_key(|(stage, _)| *stage);
    let wait = staged.partition_point(|(stage, _)| *stage == Stage::BeforeWait);
    kernel.body = staged.into_iter().map(|(_, statement)| statement).collect();
    kernel.body.insert(wait, Statement::AwaitInputs);
    kernel
}
