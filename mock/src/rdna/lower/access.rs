//! Lowers memory instructions to plain loads and stores, with steps around them for halves and signs.

use super::{Lowering, Outcome};
use crate::rdna::crosslane::{pull_active, push_active, swizzle};
use crate::rdna::instruction::{Access, Operand};
use crate::rdna::operation::{Part, Type, fast};
use crate::rdna::table::{Motion, Space};
use crate::rdna::transfer::{self, Place};
use crate::rdna::wave::{ALL_LANES, EXEC, Row, Wave};

impl Lowering<'_> {
    pub fn access(&mut self, access: &Access) -> Outcome {
        let Access { transfer, offset, .. } = *access;
        let (registers, (address_type, base_type)) = (transfer.registers(), access.address_types());
        let mut place = Place {
            space: transfer.space,
            address: self.source(access.address, address_type)?,
            is_wide: address_type == Type::U64,
            base: self.source(access.base, base_type)?,
            offset,
        };
        let result = self.result(access.result, registers * transfer.addresses())?;
        let mut data = [0; 2];
        for (row, operand) in
            data.iter_mut().zip(access.data).filter(|(_, operand)| *operand != Operand::None)
        {
            *row = self.result(operand, registers)?;
        }
        let offsets = match transfer.pair_stride {
            Some(stride) => {
                (offset as u16).to_le_bytes().map(|units| i32::from(units) * stride as i32).to_vec()
            }
            None => vec![offset],
        };
        let lane_of_address = move |wave: &Wave, lane: usize| {
            wave[place.address].0[lane].wrapping_add_signed(offset) as usize / 4
        };
        match transfer.motion {
            Motion::Load => {
                if offsets.len() == 2 && (result..result + registers).contains(&place.address) {
                    let address = self.temporary(1);
                    self.copy(place.address, address, ALL_LANES);
                    place.address = address;
                }
                for (index, offset) in (0..).zip(offsets) {
                    self.load(access, Place { offset, ..place }, result + index * registers);
                }
            }
            Motion::Store => {
                for (offset, data) in offsets.into_iter().zip(data) {
                    let data = if transfer.part == Some(Part::High) { self.high_half(data) } else { data };
                    let (bytes, place) = (transfer.bytes as usize, Place { offset, ..place });
                    self.effect(move |wave, memories| transfer::store(wave, memories, &place, bytes, data));
                }
            }
            Motion::Atomic { update, .. } => self.effect(move |wave, memories| {
                transfer::atomic(wave, memories, &place, transfer.bytes as usize, update, data, result)
            }),
            Motion::Swizzle => self.infallible(move |wave| {
                pull_active(wave, place.address, result, |_, lane| swizzle(offset as u32, lane));
            }),
            Motion::Push => self.infallible(move |wave| push_active(wave, data[0], result, lane_of_address)),
            Motion::Pull => self.infallible(move |wave| pull_active(wave, data[0], result, lane_of_address)),
        }
        Ok(())
    }

    fn load(&mut self, access: &Access, place: Place, result: Row) {
        let transfer = access.transfer;
        let loaded = if transfer.part.is_some() { self.temporary(1) } else { result };
        let (bytes, is_scalar) = (transfer.bytes as usize, place.space == Space::Constant);
        if is_scalar {
            self.effect(move |wave, memories| transfer::load_scalars(wave, memories, &place, bytes, loaded));
        } else {
            self.effect(move |wave, memories| transfer::load(wave, memories, &place, bytes, loaded));
        }
        if transfer.signed {
            let spare_bits = self.constant(32 - 8 * transfer.bytes);
            let extend = fast(|value: i32, spare: u32| value.wrapping_shl(spare).wrapping_shr(spare));
            self.emit(extend, loaded, &[loaded, spare_bits], if is_scalar { ALL_LANES } else { EXEC });
        }
        if let Some(part) = transfer.part {
            self.insert(loaded, result, part, EXEC);
        }
    }
}
