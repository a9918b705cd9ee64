//! Moves each lane's values to and from global memory, LDS and scratch.

use zerocopy::IntoBytes;

use super::table::Space;
use super::wave::{EXEC, LANES, Lanes, POISON, Row, Wave, lanes_of};
use crate::shader::{
    Local, Outcome, Port, Values, by_lane, ensure_room, load_local, store_local, vectorized,
};

pub const MAX_LDS: usize = 1 << 16;

/// The memory that waves share.
pub struct Memories<'a> {
    pub port: Port<'a>,
    lds: Vec<u8>,
}

impl<'a> Memories<'a> {
    pub fn new(port: Port<'a>, lds_size: usize) -> Self {
        Self { port, lds: POISON.to_le_bytes().repeat(lds_size / size_of_val(&POISON)) }
    }
}

/// Where an access goes: the sum of a base, each lane's address and an offset.
#[derive(Clone, Copy)]
pub struct Place {
    pub space: Space,
    pub address: Row,
    /// Whether each lane's address has 64 bits.
    pub is_wide: bool,
    pub base: Row,
    pub offset: i32,
}

impl Place {
    #[inline(always)]
    fn global(&self, wave: &Wave) -> [u64; LANES] {
        let base = wave.pair(self.base, 0).wrapping_add_signed(self.offset.into());
        match self.is_wide {
            true => by_lane(|lane| base.wrapping_add(wave.pair(self.address, lane))),
            false => by_lane(|lane| base.wrapping_add(wave[self.address].0[lane].into())),
        }
    }

    /// Each lane's offset into LDS or into the scratch memory, once those of the active lanes are checked.
    #[inline(always)]
    fn local(&self, wave: &Wave, memories: &Memories, bytes: usize) -> Outcome<Lanes> {
        let (base, exec) = (wave.scalar(self.base).wrapping_add_signed(self.offset), wave.scalar(EXEC));
        let each = wave.scratch.len() / LANES;
        let local = match self.space {
            Space::Lds => Local { resource: "bytes of LDS", size: memories.lds.len(), stride: 0 },
            _ => Local { resource: "bytes of scratch for each lane", size: each, stride: each },
        };
        local.offsets(&wave[self.address].0, base, exec.into(), bytes).map(Lanes)
    }
}

vectorized! {
    pub fn load(wave: &mut Wave, memories: &mut Memories, place: &Place, bytes: usize, result: Row) -> Outcome {
        let exec = wave.scalar(EXEC);
        if exec == 0 {
            return Ok(());
        }
        let mut values = Values::zeros();
        if matches!(place.space, Space::Lds | Space::Scratch) {
            let offsets = place.local(wave, memories, bytes)?;
            let memory = if place.space == Space::Lds { &memories.lds } else { &wave.scratch };
            load_local(memory, &offsets.0, bytes, &mut values.0);
        } else {
            memories.port.gather(&place.global(wave), exec.into(), bytes, &mut values)?;
        }
        for (row, words) in (result..).zip(&values.to_words()[..bytes.div_ceil(4)]) {
            wave.write(row, exec, &Lanes(*words));
        }
        Ok(())
    }
}

vectorized! {
    pub fn store(wave: &mut Wave, memories: &mut Memories, place: &Place, bytes: usize, data: Row) -> Outcome {
        let exec = wave.scalar(EXEC);
        if exec == 0 {
            return Ok(());
        }
        let register = |index: usize| &wave[data + index.min((bytes - 1) / 4) as Row].0;
        let values = Values::from_words([register(0), register(1), register(2), register(3)]);
        if !matches!(place.space, Space::Lds | Space::Scratch) {
            return Ok(memories.port.scatter(&place.global(wave), exec.into(), bytes, &values)?);
        }
        let offsets = place.local(wave, memories, bytes)?;
        let memory = if place.space == Space::Lds { &mut memories.lds } else { &mut wave.scratch };
        store_local(memory, &offsets.0, exec.into(), bytes, &values.0);
        Ok(())
    }
}

vectorized! {
    pub fn load_scalars(wave: &mut Wave, memories: &mut Memories, place: &Place, bytes: usize, result: Row) -> Outcome {
        let offset = i64::from(wave.scalar(place.address)) + i64::from(place.offset);
        // The scalar unit ignores the bits of an address that would misalign it.
        let address = wave.pair(place.base, 0).wrapping_add_signed(offset) & !(bytes.min(4) as u64 - 1);
        let mut words = [0u32; 16];
        memories.port.read(address, &mut words.as_mut_bytes()[..bytes])?;
        for (row, &word) in (result..).zip(&words[..bytes.div_ceil(4)]) {
            wave.set_scalar(row, word);
        }
        Ok(())
    }
}

/// Updates memory for one lane after another, and gives each the value that it found.
pub fn atomic(
    wave: &mut Wave,
    memories: &mut Memories,
    place: &Place,
    bytes: usize,
    update: fn(u64, [u64; 2]) -> u64,
    data: [Row; 2],
    result: Row,
) -> Outcome {
    for lane in lanes_of(wave.scalar(EXEC)) {
        let data = data.map(|row| if bytes == 8 { wave.pair(row, lane) } else { wave[row].0[lane].into() });
        let mut old = 0u64;
        if place.space == Space::Lds {
            let offset = wave[place.address].0[lane].wrapping_add_signed(place.offset) as usize;
            ensure_room("bytes of LDS", (offset + bytes) as u64, memories.lds.len() as u64)?;
            let value = &mut memories.lds[offset..offset + bytes];
            old.as_mut_bytes()[..bytes].copy_from_slice(value);
            value.copy_from_slice(&update(old, data).as_bytes()[..bytes]);
        } else {
            let address = place.global(wave)[lane];
            memories.port.read(address, &mut old.as_mut_bytes()[..bytes])?;
            memories.port.write(address, &update(old, data).as_bytes()[..bytes])?;
        }
        for register in 0..bytes / 4 {
            wave[result + register as Row].0[lane] = (old >> (32 * register)) as u32;
        }
    }
    Ok(())
}
