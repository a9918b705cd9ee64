//! Drops what a kernel computes but never uses.

use super::ir::{Binary, Expr, Kernel, Statement, Type, Value};

pub fn prune(mut kernel: Kernel) -> Kernel {
    let mut pruner =
        Pruner { used: vec![false; kernel.types.len()], types: &mut kernel.types, has_pairs: false };
    kernel.body = pruner.block(kernel.body);
    kernel
}

struct Pruner<'a> {
    used: Vec<bool>,
    types: &'a mut Vec<Type>,
    /// Whether a matrix unit is used further on.
    has_pairs: bool,
}

impl Pruner<'_> {
    fn is_used(&self, value: Value) -> bool {
        self.used[value.0 as usize]
    }

    fn keep(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.used[value.0 as usize] = true);
    }

    fn block(&mut self, block: Vec<Statement>) -> Vec<Statement> {
        let mut kept = Vec::new();
        for mut statement in block.into_iter().rev() {
            match &mut statement {
                Statement::Let(value, _) if !self.is_used(*value) => continue,
                Statement::Let(_, expression) => {
                    expression.operands().for_each(|operand| self.keep(&[operand]))
                }
                Statement::Variable(_, value) | Statement::Assign(_, value) => self.keep(&[*value]),
                Statement::Load { values, memory, index } => {
                    let lanes: Vec<_> =
                        (0..values.len()).filter(|&lane| self.is_used(values[lane])).collect();
                    if lanes.is_empty() {
                        continue;
                    }
                    self.keep(&[*index]);
                    match lanes[..] {
                        [0] => values.truncate(1),
                        // The index of a pair counts halves.
                        [lane] if !self.has_pairs => {
                            let [offset, shifted] = [0, 1].map(|at| Value((self.types.len() + at) as u32));
                            self.types.extend([Type::I32; 2]);
                            kept.extend([
                                Statement::Load {
                                    values: vec![values[lane]],
                                    memory: *memory,
                                    index: shifted,
                                },
                                Statement::Let(shifted, Expr::Binary(Binary::Add, *index, offset)),
                                Statement::Let(offset, Expr::Constant(Type::I32, lane as u32)),
                            ]);
                            continue;
                        }
                        _ => {}
                    }
                }
                Statement::Store { values, index, .. } => {
                    self.keep(values);
                    self.keep(&[*index]);
                }
                Statement::Loop { body, .. } => *body = self.block(std::mem::take(body)),
                Statement::If { condition, body } => {
                    self.keep(&[*condition]);
                    *body = self.block(std::mem::take(body));
                }
                Statement::MatrixStep { rows, column, .. } => {
                    self.has_pairs = true;
                    [rows, column].into_iter().for_each(|pairs| self.keep(pairs));
                }
                Statement::Barrier | Statement::AwaitInputs => {}
            }
            kept.push(statement);
        }
        kept.reverse();
        kept
    }
}
