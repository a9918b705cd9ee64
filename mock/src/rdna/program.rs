//! A kernel's code as blocks of steps, each decoded when a wave first reaches it, and their interpreter.

use std::collections::HashMap;

use super::Generation;
use super::instruction::{Flow, Instruction, Kind};
use super::lower::{Constants, Lowering, Step};
use super::operation::apply_by_lane;
use super::table::Control;
use super::transfer::Memories;
use super::wave::{CONSTANTS, Lanes, Row, SCC, Wave};
use crate::shader::{Cause, Outcome, Port, vectorized};

/// The most instructions in a block, which bounds what is decoded twice when a branch lands inside one.
const BLOCK_LIMIT: u64 = 1024;
/// How many instructions a wave may run before the others have their turn.
const TURN: u64 = 1 << 14;

/// An index into a program's blocks.
pub type Label = usize;

struct Block {
    steps: Vec<Step>,
    instructions: u64,
    exit: Exit,
}

enum Exit {
    Jump(Label),
    Branch {
        condition: Row,
        zero: Label,
        not_zero: Label,
    },
    /// To the address in these rows.
    Indirect(Row),
    Barrier(Label),
    End,
    /// The instruction at this address cannot run.
    Fault(u64, Box<Cause>),
}

/// Why a wave is not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Ready(Label),
    AtBarrier(Label),
    Ended,
}

pub struct Program {
    generation: Generation,
    vector_registers: u32,
    /// Each label's address, and its block once a wave has been there.
    blocks: Vec<(u64, Option<Block>)>,
    labels: HashMap<u64, Label>,
    constants: Constants,
    /// How many instructions all waves have run.
    pub instructions: u64,
}

impl Program {
    pub fn new(generation: Generation, vector_registers: u32) -> Self {
        let (blocks, labels, constants) = Default::default();
        Self { generation, vector_registers, blocks, labels, constants, instructions: 0 }
    }

    pub fn label(&mut self, pc: u64) -> Label {
        *self.labels.entry(pc).or_insert_with(|| {
            self.blocks.push((pc, None));
            self.blocks.len() - 1
        })
    }

    pub fn address(&self, label: Label) -> u64 {
        self.blocks[label].0
    }

    /// Gives a wave one turn. An error comes with the address of its instruction.
    pub fn run(
        &mut self,
        wave: &mut Wave,
        memories: &mut Memories,
        from: Label,
    ) -> Result<Pause, (u64, Box<Cause>)> {
        self.share_constants(wave);
        interpret(self, wave, memories, from)
    }

    fn share_constants(&self, wave: &mut Wave) {
        wave.rows.extend_from_slice(&self.constants.rows[wave.rows.len() - CONSTANTS as usize..]);
    }

    #[inline(never)]
    fn translate(&mut self, label: Label, wave: &mut Wave, port: &mut Port) {
        let mut constants = std::mem::take(&mut self.constants);
        let mut lowering = Lowering::new(&mut constants, self.vector_registers);
        let (mut pc, mut instructions) = (self.address(label), 0);
        let exit = loop {
            instructions += 1;
            match self.translate_one(&mut lowering, port, pc) {
                Ok((_, Some(exit))) => break exit,
                Ok((next, None)) if instructions == BLOCK_LIMIT => break Exit::Jump(self.label(next)),
                Ok((next, None)) => pc = next,
                Err(cause) => break Exit::Fault(pc, cause),
            }
        };
        self.blocks[label].1 = Some(Block { steps: lowering.steps, instructions, exit });
        self.constants = constants;
        self.share_constants(wave);
    }

    /// Gives the next instruction's address, and the exit if this one ends its block.
    fn translate_one(
        &mut self,
        lowering: &mut Lowering,
        port: &mut Port,
        pc: u64,
    ) -> Outcome<(u64, Option<Exit>)> {
        let instruction = fetch(self.generation, port, pc)?;
        let next = pc.wrapping_add(instruction.size as u64);
        lowering.begin(pc);
        match &instruction.kind {
            Kind::Compute(compute) => lowering.compute(compute)?,
            Kind::Dual(x, _, y) => lowering.dual(x, y)?,
            Kind::Access(access) => lowering.access(access)?,
            Kind::Flow(flow) => return Ok((next, self.exit(lowering, flow, next)?)),
            Kind::Hint => {}
        }
        Ok((next, None))
    }

    fn exit(&mut self, lowering: &mut Lowering, flow: &Flow, next: u64) -> Outcome<Option<Exit>> {
        let target = next.wrapping_add_signed(4 * i64::from(flow.immediate));
        let mut branch = |condition, zero, not_zero| Exit::Branch {
            condition,
            zero: self.label(zero),
            not_zero: self.label(not_zero),
        };
        Ok(Some(match flow.control {
            Control::IfZero(condition) => branch(condition, target, next),
            Control::IfNotZero(condition) => branch(condition, next, target),
            Control::Jump => Exit::Jump(self.label(target)),
            Control::GetPc => return lowering.assign(flow.result, next).map(|()| None),
            Control::SetPc | Control::SwapPc => {
                let target = lowering.save(flow.source)?;
                lowering.assign(flow.result, next)?;
                Exit::Indirect(target)
            }
            Control::Barrier => Exit::Barrier(self.label(next)),
            Control::Trap => return Err(Box::new(Cause::Trap)),
            Control::End => Exit::End,
        }))
    }
}

fn fetch(generation: Generation, port: &mut Port, pc: u64) -> Outcome<Instruction> {
    let mut fault = None;
    let words = (0..).map_while(|index| {
        let mut word = [0; 4];
        fault = port.read(pc.wrapping_add(4 * index), &mut word).err();
        fault.is_none().then(|| u32::from_le_bytes(word))
    });
    Instruction::decode(generation, words)
        .map_err(|unknown| fault.map_or_else(|| Box::new(unknown), Into::into))
}

vectorized! {
    fn interpret(
        program: &mut Program,
        wave: &mut Wave,
        memories: &mut Memories,
        from: Label,
    ) -> Result<Pause, (u64, Box<Cause>)> {
        let (mut label, end_of_turn) = (from, program.instructions + TURN);
        while program.instructions < end_of_turn {
            let Some(block) = &program.blocks[label].1 else {
                program.translate(label, wave, &mut memories.port);
                continue;
            };
            program.instructions += block.instructions;
            for step in &block.steps {
                execute(step, wave, memories)?;
            }
            label = match block.exit {
                Exit::Jump(next) => next,
                Exit::Branch { condition, zero, .. } if wave.scalar(condition) == 0 => zero,
                Exit::Branch { not_zero, .. } => not_zero,
                Exit::Indirect(row) => program.label(wave.pair(row, 0) & !3),
                Exit::Barrier(next) => return Ok(Pause::AtBarrier(next)),
                Exit::End => return Ok(Pause::Ended),
                Exit::Fault(pc, ref cause) => return Err((pc, cause.clone())),
            };
        }
        Ok(Pause::Ready(label))
    }
}

#[inline(always)]
fn execute(step: &Step, wave: &mut Wave, memories: &mut Memories) -> Result<(), (u64, Box<Cause>)> {
    match step {
        Step::MultiplyAdds(run, mask) => {
            let mask = wave.scalar(*mask);
            for &[result, a, b, c] in run {
                let (a, b, c, float) = (&wave[a].0, &wave[b].0, &wave[c].0, f32::from_bits);
                let sums =
                    Lanes::from_fn(|lane| float(a[lane]).mul_add(float(b[lane]), float(c[lane])).to_bits());
                wave.write(result, mask, &sums);
            }
        }
        Step::Wave(function, operands) => function(wave, operands),
        Step::ByLane(function, signature, operands) => apply_by_lane(*function, **signature, wave, operands),
        Step::Scalar { function, operands, registers, sets_scc } => {
            let (value, flag) = function(wave, &operands.sources, 0);
            if *registers > 0 {
                wave.set_scalar(operands.result, value as u32);
            }
            if *registers > 1 {
                wave.set_scalar(operands.result + 1, (value >> 32) as u32);
            }
            if *sets_scc {
                wave[SCC].0[0] = flag.into();
            }
        }
        Step::Effect(effect, pc) => effect(wave, memories).map_err(|cause| (*pc, cause))?,
    }
    Ok(())
}
