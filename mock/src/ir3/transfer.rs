//! Loads and stores of a whole wave: global, shared and private memory, and images.

use std::array;

use super::lanes::{LANES, Mask, Row, each_lane};
use super::program::{Location, RowId, Transfer};
use crate::shader::{Cause, Outcome, Port, ensure_room, vectorized};

/// The memory that a wave can reach.
pub(super) struct Spaces<'a, 'memory> {
    pub global: &'a mut Port<'memory>,
    pub shared: &'a mut [u8],
    /// That of each lane, one after the other.
    pub private: &'a mut [u8],
}

/// Moves the values of the lanes in a mask. With `whole`, the other lanes hold nothing that matters.
pub(super) type Mover = fn(&Transfer, &mut [Row], active: Mask, whole: bool, &mut Spaces) -> Outcome;

/// Picks the version of a function for a width in bytes, and for the length of 1 to 4 such components.
macro_rules! by_size {
    ($function:ident, $transfer:expr) => {{
    const MOVERS: [[Mover; 4]; 3] =
            [by_size!($function; 1), by_size!($function; 2), by_size!($function; 4)];
        MOVERS[$transfer.component_bytes / 2][$transfer.rows.len() - 1]
    }};
    ($function:ident; $width:literal) => {
        [
            $function::<$width, $width>,
            $function::<$width, { 2 * $width }>,
            $function::<$width, { 3 * $width }>,
            $function::<$width, { 4 * $width }>,
        ]
    };
}

vectorized! {
    fn load<const WIDTH: usize, const LENGTH: usize>(
        transfer: &Transfer,
        rows: &mut [Row],
        active: Mask,
        whole: bool,
        spaces: &mut Spaces,
    ) -> Outcome {
        let mut values = [[0; LENGTH]; LANES];
        let (addresses, lanes) = transfer.addresses(rows, active, spaces)?;
        match transfer.local(spaces.shared, spaces.private) {
            Some(memory) => {
                for lane in each_lane(lanes) {
                    values[lane].copy_from_slice(&memory[addresses[lane] as usize..][..LENGTH]);
                }
            }
            None => spaces.global.gather(addresses, lanes, &mut values)?,
        }
        each_lane(active & !lanes).for_each(|lane| values[lane] = [0; _]);
        let mut loaded = [[0; LANES]; 4];
        for (lane, bytes) in values.iter().enumerate() {
            for (row, component) in loaded.iter_mut().zip(bytes.as_chunks::<WIDTH>().0) {
                let mut word = [0; 4];
                word[..WIDTH].copy_from_slice(component);
                row[lane] = u32::from_le_bytes(word);
            }
        }
        for (&target, row) in transfer.rows.iter().zip(&loaded) {
            match whole {
                true => rows[usize::from(target)].0 = *row,
                false => rows[usize::from(target)].blend(&Row(*row), active),
            }
        }
        Ok(())
    }
}

fn store<const WIDTH: usize, const LENGTH: usize>(
    transfer: &Transfer,
    rows: &mut [Row],
    active: Mask,
    _whole: bool,
    spaces: &mut Spaces,
) -> Outcome {
    let (addresses, lanes) = transfer.addresses(rows, active, spaces)?;
    let mut local = transfer.local(spaces.shared, spaces.private);
    for lane in each_lane(lanes) {
        let mut bytes = [0; LENGTH];
        for (component, &source) in bytes.as_chunks_mut::<WIDTH>().0.iter_mut().zip(&transfer.rows) {
            component.copy_from_slice(&rows[usize::from(source)].0[lane].to_le_bytes()[..WIDTH]);
        }
        match &mut local {
            Some(memory) => memory[addresses[lane] as usize..][..LENGTH].copy_from_slice(&bytes),
            None => spaces.global.write(addresses[lane], &bytes)?,
        }
    }
    Ok(())
}

impl Transfer {
    pub fn loader(&self) -> Mover {
        by_size!(load, self)
    }

    pub fn storer(&self) -> Mover {
        by_size!(store, self)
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
    #[inline(always)]
    fn addresses(&self, rows: &[Row], active: Mask, spaces: &Spaces) -> Outcome<([u64; LANES], Mask)> {
        let row = |id: RowId| &rows[usize::from(id)].0;
        let bounded = |resource, base, offset: i32, size: usize| {
            let offsets = row(base).map(|base| u64::from(base.wrapping_add_signed(offset)));
            let last = each_lane(active).map(|lane| offsets[lane]).max().unwrap_or(0);
            let end = last + (self.rows.len() * self.component_bytes) as u64;
            ensure_room(resource, end, size as u64).map(|()| offsets)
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
            return Err(
                Cause::Unsupported(format!("a misaligned access of {bytes} bytes at {address:#x}")).into()
            );
        }
        Ok((addresses, active))
    }
}
