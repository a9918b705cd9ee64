//! The launches of a model: which kernels share one, their plans, and their order.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::graph::Id;
use crate::kernel::{Generator, Launch, chain, order};
use crate::lower::Program;
use crate::target::Compiler;
use crate::tune::tune;
use crate::{Options, Result};

/// A larger result is not computed before its turn.
const MAX_EARLY_ELEMENTS: usize = 1 << 17;

pub struct Step {
    /// The nodes that it computes, one after another. It stores the last.
    pub roots: Vec<Id>,
    pub launch: Launch,
}

impl Step {
    fn reads(&self) -> Vec<Id> {
        self.launch.arguments[1..].iter().map(|(id, _)| *id).collect()
    }
}

/// The steps in the order in which they run, and the rank of the plan that tuning chose for each distinct one.
pub fn steps(
    program: &Program,
    generator: &Generator,
    compiler: &Compiler,
    options: &Options,
) -> Result<(Vec<Step>, Vec<usize>)> {
    let (kernels, mut steps) = (&generator.schedule.kernels, BTreeMap::new());
    for (done, &root) in kernels.keys().enumerate().filter(|&(_, &root)| program.nodes[root].count() > 0) {
        options.watch.check("a model to compile")?;
        options.report("generating", done, kernels.len());
        let launch = generator.generate(&[root], 0).expect("there is always a plan");
        steps.insert(root, Step { roots: vec![root], launch });
    }
    let reads = steps.iter().map(|(&root, step)| (root, step.reads())).collect();
    for roots in chain::candidates(&reads, program.results()) {
        options.watch.check("a model to compile")?;
        if roots.iter().all(|root| steps.get(root).is_some_and(|step| step.roots.len() == 1))
            && let Some(launch) = generator.generate(&roots, 0)
        {
            roots.iter().for_each(|root| _ = steps.remove(root));
            steps.insert(roots[2], Step { roots: roots.into(), launch });
        }
    }

    let mut ranks = Vec::new();
    if let Some(tuning) = &options.tuning {
        let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
        let number = |Step { roots, launch }: &Step| {
            *numbers.entry((launch.kernel.clone(), launch.groups)).or_insert_with(|| {
                distinct.push(roots.clone());
                distinct.len() - 1
            })
        };
        let numbers: Vec<_> = steps.values().map(number).collect();
        let generate = |number: usize, rank| generator.generate(&distinct[number], rank);
        ranks = tune(tuning, distinct.len(), generate, compiler, options)?;
        for (step, number) in steps.values_mut().zip(numbers) {
            generator
                .generate(&step.roots, ranks[number])
                .into_iter()
                .for_each(|launch| step.launch = launch);
        }
    }

    let updates: HashSet<_> = program.states.iter().map(|state| state.update).collect();
    let phases = order::phases(steps.iter().map(|(&root, step)| order::Task {
        writes: root,
        reads: step.reads(),
        stays: program.nodes[root].count() > MAX_EARLY_ELEMENTS,
        is_update: updates.contains(&root),
    }));
    let mut phased: Vec<_> = phases.into_iter().zip(steps.into_values()).collect();
    phased.sort_by_key(|(phase, _)| *phase);
    Ok((phased.into_iter().map(|(_, step)| step).collect(), ranks))
}
