//! Moves each lane's values to and from global memory, LDS and scratch.

use zerocopy::IntoBytes;

use super::table::Space;
use super::wave::{EXEC, LANES, Lanes, POISON, Row, Wave, has_lane, lanes_of};
use crate::shader::{Outcome, Port, ensure_room, vectorized};

pub const MAX_LDS: usize = 1 << 16;
const MAX_VALUE: usize = 16;

/// The memory that waves share.
pub struct Memories<'a> {
    pub port: Port<'a>,
    /// Any 16-bit address has a whole value behind it, so reading an idle lane needs no check.
    lds: Box<[u8; MAX_LDS + MAX_VALUE]>,
    lds_size: usize,
}

impl<'a> Memories<'a> {
    pub fn new(port: Port<'a>, lds_size: usize) -> Self {
        let mut lds = Box::new([0; _]);
        lds[..lds_size].as_chunks_mut().0.fill(POISON.to_le_bytes());
        Self { port, lds, lds_size }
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
        let (low, high) =
            (&wave[self.address], if self.is_wide { wave[self.address + 1] } else { Lanes::splat(0) });
        let mut addresses = [base; LANES];
        for (lane, address) in addresses.iter_mut().enumerate() {
            *address = address.wrapping_add(u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]));
        }
        addresses
    }

    /// Each lane's offset into LDS or into its scratch memory, once those of the active lanes are checked.
    #[inline(always)]
    fn local(&self, wave: &Wave, memories: &Memories, bytes: usize) -> Outcome<Lanes> {
        let (base, exec) = (wave.scalar(self.base).wrapping_add_signed(self.offset), wave.scalar(EXEC));
        let addresses = &wave[self.address];
        let offsets =
            Lanes::from_fn(
                |lane| if has_lane(exec, lane) { addresses.0[lane].wrapping_add(base) } else { 0 },
            );
        let needed =
            u64::from(offsets.0.iter().fold(0, |highest, &offset| offset.max(highest))) + bytes as u64;
        match self.space {
            Space::Lds => ensure_room("bytes of LDS", needed, memories.lds_size as u64)?,
            _ => ensure_room("bytes of scratch for each lane", needed, (wave.scratch.len() / LANES) as u64)?,
        }
        Ok(offsets)
    }
}

fn scratch(wave: &mut Wave, lane: usize, offset: u32, bytes: usize) -> &mut [u8] {
    let start = wave.scratch.len() / LANES * lane + offset as usize;
    &mut wave.scratch[start..start + bytes]
}

type Move = fn(&mut Wave, &mut Memories, &Place, Row) -> Outcome;

macro_rules! of_size {
    ($function:ident, $bytes:expr) => {
        match $bytes {
            1 => $function::<1>,
            2 => $function::<2>,
            4 => $function::<4>,
            8 => $function::<8>,
            12 => $function::<12>,
            _ => $function::<MAX_VALUE>,
        }
    };
}

pub fn load_of(bytes: u32) -> Move {
    of_size!(load, bytes)
}

pub fn store_of(bytes: u32) -> Move {
    of_size!(store, bytes)
}

vectorized! {
    fn load<const N: usize>(wave: &mut Wave, memories: &mut Memories, place: &Place, result: Row) -> Outcome {
        let exec = wave.scalar(EXEC);
        if exec == 0 {
            return Ok(());
        }
        let mut values = [[0; N]; LANES];
        match place.space {
            Space::Lds => {
                let offsets = place.local(wave, memories, N)?;
                for (value, offset) in values.iter_mut().zip(offsets.0) {
                    value.copy_from_slice(&memories.lds[usize::from(offset as u16)..][..N]);
                }
            }
            Space::Scratch => {
                let offsets = place.local(wave, memories, N)?;
                lanes_of(exec).for_each(|lane| values[lane].copy_from_slice(scratch(wave, lane, offsets.0[lane], N)));
            }
            _ => memories.port.gather(place.global(wave), exec.into(), &mut values)?,
        }
        for register in 0..N.div_ceil(4) {
            let words = Lanes::from_fn(|lane| {
                let mut word = [0; 4];
                word[..N.min(4)].copy_from_slice(&values[lane][4 * register..][..N.min(4)]);
                u32::from_le_bytes(word)
            });
            wave.write(result + register as Row, exec, &words);
        }
        Ok(())
    }
}

fn store<const N: usize>(wave: &mut Wave, memories: &mut Memories, place: &Place, data: Row) -> Outcome {
    let exec = wave.scalar(EXEC);
    if exec == 0 {
        return Ok(());
    }
    let mut values = [[0; N]; LANES];
    for register in 0..N.div_ceil(4) {
        for (value, word) in values.iter_mut().zip(&wave[data + register as Row].0) {
            value[4 * register..][..N.min(4)].copy_from_slice(&word.to_le_bytes()[..N.min(4)]);
        }
    }
    if matches!(place.space, Space::Lds | Space::Scratch) {
        let offsets = place.local(wave, memories, N)?;
        for lane in lanes_of(exec) {
            let target = match place.space {
                Space::Lds => &mut memories.lds[offsets.0[lane] as usize..][..N],
                _ => scratch(wave, lane, offsets.0[lane], N),
            };
            target.copy_from_slice(&values[lane]);
        }
        return Ok(());
    }
    let addresses = place.global(wave);
    Ok(lanes_of(exec).try_for_each(|lane| memories.port.write(addresses[lane], &values[lane]))?)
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
            ensure_room("bytes of LDS", (offset + bytes) as u64, memories.lds_size as u64)?;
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
