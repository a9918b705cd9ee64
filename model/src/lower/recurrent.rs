//! Recurrent layers, unrolled over time.

use hcq::DType;

use super::call::{Call, Lower, Lowered, refuse, require};
use crate::graph::Tensor;

pub const OPERATORS: &[(&str, Lower)] = &[
    ("RNN", |c| unroll(c, &Kind { gates: 1, states: 1, activations: &["Tanh"], step: simple })),
    ("GRU", |c| unroll(c, &Kind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gated })),
    ("LSTM", |c| {
        unroll(c, &Kind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: long_short })
    }),
];

const MAX_STEPS: usize = 4096;

struct Kind {
    gates: usize,
    states: usize,
    activations: &'static [&'static str],
    /// From the input's share of the gates and the states to the next states.
    step: for<'g> fn(&Cell<'_, 'g>, Tensor<'g>, &[Tensor<'g>]) -> Vec<Tensor<'g>>,
}

type Activation<'g> = fn(Tensor<'g>) -> Tensor<'g>;

/// The weights of one direction.
struct Cell<'c, 'g> {
    call: &'c Call<'g>,
    width: usize,
    /// From the hidden state to all gates, side by side.
    recurrence: Tensor<'g>,
    bias: Tensor<'g>,
    peepholes: Option<Tensor<'g>>,
    activations: Vec<Activation<'g>>,
}

impl<'g> Cell<'_, 'g> {
    fn part(&self, gates: Tensor<'g>, first: usize, count: usize) -> Tensor<'g> {
        gates.slice(gates.rank() - 1, first * self.width, count * self.width)
    }

    /// The hidden state's share of some gates.
    fn recur(&self, hidden: Tensor<'g>, first: usize, count: usize) -> Tensor<'g> {
        hidden.matmul(self.part(self.recurrence, first, count)) + self.part(self.bias, first, count)
    }

    fn activate(&self, number: usize, x: Tensor<'g>) -> Tensor<'g> {
        self.activations[number](self.call.attribute("clip").map_or(x, |clip| x.clamp(-clip.f, clip.f)))
    }
}

fn simple<'g>(cell: &Cell<'_, 'g>, input: Tensor<'g>, states: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    vec![cell.activate(0, input + cell.recur(states[0], 0, 1))]
}

fn gated<'g>(cell: &Cell<'_, 'g>, input: Tensor<'g>, states: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let hidden = states[0];
    let gates = cell.activate(0, cell.part(input, 0, 2) + cell.recur(hidden, 0, 2));
    let (update, reset) = (cell.part(gates, 0, 1), cell.part(gates, 1, 1));
    let recalled = match cell.call.flag("linear_before_reset") {
        true => reset * cell.recur(hidden, 2, 1),
        false => cell.recur(reset * hidden, 2, 1),
    };
    vec![(-update + 1) * cell.activate(1, cell.part(input, 2, 1) + recalled) + update * hidden]
}

fn long_short<'g>(cell: &Cell<'_, 'g>, input: Tensor<'g>, states: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let gates = input + cell.recur(states[0], 0, 4);
    let gate = |number, memory: Tensor<'g>| {
        let gate = cell.part(gates, number, 1);
        cell.activate(
            0,
            cell.peepholes.map_or(gate, |peepholes| gate + cell.part(peepholes, number, 1) * memory),
        )
    };
    let admit = gate(0, states[1]);
    let keep = if cell.call.flag("input_forget") { -admit + 1 } else { gate(2, states[1]) };
    let memory = keep * states[1] + admit * cell.activate(1, cell.part(gates, 3, 1));
    vec![gate(1, memory) * cell.activations[2](memory), memory]
}

fn activations<'g>(call: &Call<'g>, kind: &Kind, direction: usize) -> Lowered<Vec<Activation<'g>>> {
    let activation = |(number, default): (usize, &&str)| {
        let given = call
            .attribute("activations")
            .and_then(|list| list.strings.get(direction * kind.activations.len() + number));
        Ok(
            match given
                .map_or((*default).into(), |name| String::from_utf8_lossy(name))
                .to_lowercase()
                .as_str()
            {
                "sigmoid" => Tensor::sigmoid,
                "tanh" => Tensor::tanh,
                "relu" => Tensor::relu as Activation,
                other => refuse!("the activation {other:?} is not supported"),
            },
        )
    };
    kind.activations.iter().enumerate().map(activation).collect()
}

fn unroll<'g>(call: &Call<'g>, kind: &Kind) -> Lowered<Tensor<'g>> {
    let backwards: &[bool] = match call.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => refuse!("there is no direction {other:?}"),
    };
    let batch_first = |x: Tensor<'g>, order: &[usize]| if call.flag("layout") { x.permute(order) } else { x };
    let x = batch_first(call.ranked(0, 3)?, &[1, 0, 2]);
    let [steps, batch, features] = x.shape()[..] else { refuse!("its input is {x}, which is no sequence") };
    require!(
        (1..=MAX_STEPS).contains(&steps),
        "it has {steps} steps, where the limits are 1 and {MAX_STEPS}"
    );
    let (directions, width) = (backwards.len(), call.ranked(2, 3)?.shape()[2]);
    let gates = kind.gates * width;

    let (mut sequences, mut finals) = (Vec::new(), vec![Vec::new(); kind.states]);
    for (direction, &backwards) in backwards.iter().enumerate() {
        let own =
            |all: Tensor<'g>, shape: &[usize]| all.reshape(&[&[directions], shape].concat()).at(0, direction);
        let zeros = |shape: &[usize]| call.graph.splat(x.dtype(), shape, 0);
        let biases = call.optional(3).map_or(zeros(&[2, gates]), |biases| own(biases, &[2, gates]));
        let cell = Cell {
            call,
            width,
            recurrence: own(call.input(2)?, &[gates, width]).permute(&[1, 0]),
            bias: biases.at(0, 1),
            peepholes: call.optional(7).map(|peepholes| own(peepholes, &[3 * width])),
            activations: activations(call, kind, direction)?,
        };
        let weights = own(call.input(1)?, &[gates, features]).permute(&[1, 0]);
        let inputs = x.reshape(&[steps * batch, features]).matmul(weights) + biases.at(0, 0);
        let initial =
            |state| call.optional(5 + state).map(|all| own(batch_first(all, &[1, 0, 2]), &[batch, width]));
        let mut states: Vec<_> =
            (0..kind.states).map(|state| initial(state).unwrap_or(zeros(&[batch, width]))).collect();
        let mut outputs = vec![x; steps];
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let next = (kind.step)(&cell, inputs.slice(0, step * batch, batch), &states);
            let running = call
                .optional(4)
                .map(|lengths| lengths.cast(DType::I32).reshape(&[batch, 1]).greater(step as i64));
            outputs[step] = running.map_or(next[0], |running| running.select(next[0], 0));
            states
                .iter_mut()
                .zip(next)
                .for_each(|(old, new)| *old = running.map_or(new, |running| running.select(new, *old)));
        }
        sequences.push(Tensor::concat(&outputs, 0).reshape(&[steps, 1, batch, width]));
        finals.iter_mut().zip(states).for_each(|(all, state)| all.push(state.reshape(&[1, batch, width])));
    }
    finals.iter().for_each(|all| call.also(batch_first(Tensor::concat(all, 0), &[1, 0, 2])));
    Ok(batch_first(Tensor::concat(&sequences, 1), &[2, 0, 1, 3]))
}
