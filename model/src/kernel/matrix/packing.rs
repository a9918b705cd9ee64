//! Puts a product's weights in the order in which its threads load them.

use super::{Plan, Product};
use crate::graph::{Form, Id, Node, count};

/// The order: by tile, step, column of the tile and thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub reduction: Id,
    pub(super) plan: Plan,
}

impl Packing {
    pub(super) fn shape(&self, columns: usize) -> [usize; 5] {
        let Plan { unit, .. } = self.plan;
        let tiles = columns.div_ceil(self.plan.width()) * self.plan.across;
        [
            tiles,
            self.plan.split * self.plan.steps(),
            self.plan.columns,
            unit.lines * unit.givers(),
            unit.depth,
        ]
    }

    pub fn arrange(&self, product: &Product, nodes: &[Node]) -> Vec<u8> {
        let Form::Data(data) = &nodes[product.weights.data].form else {
            unreachable!("weights are constant")
        };
        let (halves, steps, unit) = (data.bytes.as_chunks::<2>().0, &product.weights.steps, self.plan.unit);
        let along = |places: Vec<i64>, &axis: &usize| {
            places
                .into_iter()
                .flat_map(|place| (0..product.shape[axis] as i64).map(move |at| place + at * steps[axis]))
                .collect()
        };
        let (places, [_, columns, _]) =
            (product.depth_axes.iter().fold(vec![product.weights.offset], along), product.sizes());
        let (shape, results) = (self.shape(columns), unit.results());
        let mut packed = vec![[0; 2]; count(&shape)];
        for (number, run) in packed.chunks_exact_mut(unit.depth).enumerate() {
            let (slot, number) = (number % shape[3], number / shape[3]);
            let (block, step, tile) =
                (number % shape[2], number / shape[2] % shape[1], number / shape[2] / shape[1]);
            let (line, giver) = if unit.parts_inside {
                (slot / unit.givers(), slot % unit.givers())
            } else {
                (slot % unit.lines, slot / unit.lines)
            };
            let (part, result) = if unit.repeats {
                (line % unit.parts(), line / unit.parts())
            } else {
                (line / results, line % results)
            };
            let column = ((tile * unit.parts() + part) * shape[2] + block) * results + result;
            let start = (step * unit.givers() + giver) * unit.depth;
            if let Some(places) = places.get(start..).filter(|_| column < columns) {
                let offset = column as i64 * steps[product.column_axis];
                run.iter_mut()
                    .zip(places)
                    .for_each(|(half, place)| *half = halves[(place + offset) as usize]);
            }
        }
        packed.into_flattened()
    }
}
