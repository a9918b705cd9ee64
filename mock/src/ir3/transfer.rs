//! Loads and stores of a whole wave: global, shared and private memory, and images.

use std::array;

use super::lanes::{LANES, Mask, Row, each_lane};
use super::program::{Location, RowId, Transfer, within};
use crate::shader::{Cause, Port};

/// The bytes that each lane moves.
type Staging = [[u8; 16]; LANES];

/// The memory that a wave can reach.
pub(super) struct Spaces<'a, 'memory> {
    pub global: &'a mut Port<'memory>,
    pub shared: &'a mut [u8],
    /// That of each lane, one after the other.
    pub private: &'a mut [u8],
}

/// Runs `body` with `length` as a constant, where that is a common one.
macro_rules! specialised {
    ($length:ident, $body:expr) => {
        specialised!($length, $body, 2, 4, 8, 16)
    };
    ($length:ident, $body:expr, $($common:literal),*) => {
        match $length {
            $($common => {
                let $length = $common;
                $body
            })*
            _ => $body,
        }
    };
}

impl Transfer {
    pub fn load(
        &self,
        rows: &mut [Row],
        active: Mask,
        whole: bool,
        spaces: &mut Spaces,
    ) -> Result<(), Cause> {
        let mut staging: Staging = [[0; _]; _];
        let length = self.rows.len() * self.component_bytes;
        let (addresses, lanes) = self.addresses(rows, active, spaces)?;
        if let Some(memory) = self.local(spaces.shared, spaces.private) {
            specialised!(length, {
                for lane in each_lane(lanes) {
                    staging[lane][..length].copy_from_slice(&memory[addresses[lane] as usize..][..length]);
                }
            });
        } else {
            let port = &mut *spaces.global;
            let read = specialised!(
                length,
                each_lane(lanes)
                    .try_for_each(|lane| port.read(addresses[lane], &mut staging[lane][..length]))
            );
            read.map_err(|fault| Cause::Memory(*fault))?;
        }
        for (component, &target) in self.rows.iter().enumerate() {
            let target = &mut rows[usize::from(target)];
            let mut partial = Row::splat(0);
            let row = if whole { &mut *target } else { &mut partial };
            match self.component_bytes {
                1 => unpack::<1>(&staging, component, row),
                2 => unpack::<2>(&staging, component, row),
                _ => unpack::<4>(&staging, component, row),
            }
            if !whole {
                target.blend(&partial, active);
            }
        }
        Ok(())
    }

    pub fn store(&self, rows: &[Row], active: Mask, spaces: &mut Spaces) -> Result<(), Cause> {
        let mut staging: Staging = [[0; _]; _];
        let (width, length) = (self.component_bytes, self.rows.len() * self.component_bytes);
        for (component, &source) in self.rows.iter().enumerate() {
            specialised!(
                width,
                {
                    for (bytes, value) in staging.iter_mut().zip(&rows[usize::from(source)].0) {
                        bytes[component * width..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
                    }
                },
                1,
                2,
                4
            );
        }
        let (addresses, lanes) = self.addresses(rows, active, spaces)?;
        if let Some(memory) = self.local(spaces.shared, spaces.private) {
            specialised!(length, {
                for lane in each_lane(lanes) {
                    memory[addresses[lane] as usize..][..length].copy_from_slice(&staging[lane][..length]);
                }
            });
            return Ok(());
        }
        let port = &mut *spaces.global;
        let written = specialised!(
            length,
            each_lane(lanes).try_for_each(|lane| port.write(addresses[lane], &staging[lane][..length]))
        );
        written.map_err(|fault| Cause::Memory(*fault))
    }

    /// The memory of the transfer, unless that is global.
    fn local<'a>(&self, shared: &'a mut [u8], private: &'a mut [u8]) -> Option<&'a mut [u8]> {
        match self.location {
            Location::Shared { .. } => Some(shared),
            Location::Private { .. } => Some(private),
            Location::Global { .. } | Location::Texel { .. } => None,
        }
    }

    /// The address of each lane, and the lanes that go to theirs.
    fn addresses(&self, rows: &[Row], active: Mask, spaces: &Spaces) -> Result<([u64; LANES], Mask), Cause> {
        let row = |id: RowId| &rows[usize::from(id)].0;
        let bounded = |resource, base, offset: i32, size: usize| {
            let offsets = row(base).map(|base| u64::from(base.wrapping_add_signed(offset)));
            let last = each_lane(active).map(|lane| offsets[lane]).max().unwrap_or(0);
            let end = last + (self.rows.len() * self.component_bytes) as u64;
            within(resource, end, size as u64).map(|()| offsets)
        };
        let addresses = match self.location {
            Location::Global { base, index, shift, offset } => {
                let ([low, high], index) = (base.map(row), row(index));
                array::from_fn(|lane| {
                    let base = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                    base.wrapping_add(u64::from(index[lane]) << shift).wrapping_add_signed(offset)
                })
            }
            Location::Shared { base, offset } => {
                bounded("bytes of shared memory", base, offset, spaces.shared.len())?
            }
            Location::Private { base, offset } => {
                let size = spaces.private.len() / LANES;
                let offsets = bounded("bytes of private memory", base, offset, size)?;
                array::from_fn(|lane| (lane * size) as u64 + offsets[lane])
            }
            Location::Texel { image, coordinates } => {
                let ([x, y], texel) = (coordinates.map(row), 4 * image.component.bytes() as u32);
                let inside =
                    array::from_fn(|lane| u32::from((x[lane] < image.size[0]) & (y[lane] < image.size[1])));
                let addresses = array::from_fn(|lane| {
                    let column = u64::from(x[lane].wrapping_mul(texel));
                    image.base + u64::from(y[lane]) * u64::from(image.pitch) + column
                });
                return Ok((addresses, active & Row(inside).truth()));
            }
        };
        // Lanes that are not active may hold anything, so look at each only if one is out of line.
        let misaligned = |address: u64| address & (self.component_bytes as u64 - 1) != 0;
        if misaligned(addresses.iter().fold(0, |bits, address| bits | address))
            && let Some(address) = each_lane(active).map(|lane| addresses[lane]).find(|&a| misaligned(a))
        {
            let bytes = self.component_bytes;
            return Err(Cause::Unsupported(format!("a misaligned access of {bytes} bytes at {address:#x}")));
        }
        Ok((addresses, active))
    }
}

fn unpack<const WIDTH: usize>(staging: &Staging, component: usize, row: &mut Row) {
    for (value, bytes) in row.0.iter_mut().zip(staging) {
        let mut word = [0; 4];
        word[..WIDTH].copy_from_slice(&bytes.as_chunks::<WIDTH>().0[component % 4]);
        *value = u32::from_le_bytes(word);
    }
}
