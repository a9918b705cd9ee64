//! Loads and stores of a whole wave: global, shared and private memory, and images.

use super::lanes::{LANES, Mask, Row};
use super::program::{Location, RowId, Transfer};
use crate::shader::{
    Cause, Local, Outcome, Port, Values, blend, by_lane, each_lane, load_local, mask_of, store_local,
    vectorized,
};

/// The memory that a wave can reach.
pub(super) struct Spaces<'a, 'memory> {
    pub global: &'a mut Port<'memory>,
    pub shared: &'a mut [u8],
    /// That of each lane, one after the other.
    pub private: &'a mut [u8],
}

vectorized! {
    /// With `whole`, the lanes that are not active hold nothing that matters.
    pub(super) fn load(transfer: &Transfer, rows: &mut [Row], active: Mask, whole: bool, spaces: &mut Spaces) -> Outcome {
        let mut values = Values::zeros();
        if let Some((memory, offsets)) = transfer.local(rows, active, spaces.shared, spaces.private)? {
            load_local(memory, &offsets, transfer.length(), &mut values.0);
        } else {
            let mut addresses = [0; LANES];
            let lanes = transfer.global(rows, active, &mut addresses)?;
            spaces.global.gather(&addresses, lanes, transfer.length(), &mut values)?;
            each_lane(active & !lanes).for_each(|lane| values.0[lane] = [0; _]);
        }
        let words = values.to_words();
        for (index, &target) in transfer.rows.iter().enumerate() {
            let (word, shift, mask) = transfer.component(index);
            let (target, row) = (&mut rows[usize::from(target)].0, by_lane(|lane| words[word][lane] >> shift & mask));
            if whole { *target = row } else { blend(target, &row, active) }
        }
        Ok(())
    }
}

vectorized! {
    pub(super) fn store(transfer: &Transfer, rows: &[Row], active: Mask, spaces: &mut Spaces) -> Outcome {
        let mut words = [[0; LANES]; 4];
        for (index, &source) in transfer.rows.iter().enumerate() {
            let ((word, shift, mask), source) = (transfer.component(index), &rows[usize::from(source)].0);
            words[word] = by_lane(|lane| words[word][lane] | (source[lane] & mask) << shift);
        }
        let values = Values::from_words([&words[0], &words[1], &words[2], &words[3]]);
        if let Some((memory, offsets)) = transfer.local(rows, active, spaces.shared, spaces.private)? {
            store_local(memory, &offsets, active, transfer.length(), &values.0);
            return Ok(());
        }
        let mut addresses = [0; LANES];
        let lanes = transfer.global(rows, active, &mut addresses)?;
        Ok(spaces.global.scatter(&addresses, lanes, transfer.length(), &values)?)
    }
}

impl Transfer {
    #[inline(always)]
    fn length(&self) -> usize {
        self.rows.len() * self.component_bytes
    }

    /// Where a component lies in a lane's value: its word, its shift and its mask.
    #[inline(always)]
    fn component(&self, index: usize) -> (usize, usize, u32) {
        let start = index * self.component_bytes;
        (start / 4 % 4, start % 4 * 8, u32::MAX >> (32 - 8 * self.component_bytes))
    }

    /// Unless the transfer is a global one, its memory and each lane's offset there.
    #[inline(always)]
    fn local<'a>(
        &self,
        rows: &[Row],
        active: Mask,
        shared: &'a mut [u8],
        private: &'a mut [u8],
    ) -> Outcome<Option<(&'a mut [u8], [u32; LANES])>> {
        let each = private.len() / LANES;
        let (local, base, offset, memory) = match self.location {
            Location::Shared { base, offset } => (
                Local { resource: "bytes of shared memory", size: shared.len(), stride: 0 },
                base,
                offset,
                shared,
            ),
            Location::Private { base, offset } => (
                Local { resource: "bytes of private memory", size: each, stride: each },
                base,
                offset,
                private,
            ),
            Location::Global { .. } | Location::Texel { .. } => return Ok(None),
        };
        let offsets =
            local.offsets(&rows[usize::from(base)].0, offset.cast_unsigned(), active, self.length())?;
        self.check_alignment(active, |lane| offsets[lane].into()).map(|()| Some((memory, offsets)))
    }

    /// Sets the address of each lane, and gives the lanes that go to theirs.
    #[inline(always)]
    fn global(&self, rows: &[Row], active: Mask, addresses: &mut [u64; LANES]) -> Outcome<Mask> {
        let row = |id: RowId| &rows[usize::from(id)].0;
        match self.location {
            Location::Global { base: [low, high], index, shift, offset } => {
                let (low, high, index) = (row(low), row(high), row(index));
                for (lane, address) in addresses.iter_mut().enumerate() {
                    let base = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                    *address = base.wrapping_add(u64::from(index[lane]) << shift).wrapping_add_signed(offset);
                }
                self.check_alignment(active, |lane| addresses[lane]).map(|()| active)
            }
            Location::Texel { image, coordinates: [x, y] } => {
                let (x, y, shift) = (row(x), row(y), (4 * self.component_bytes).trailing_zeros());
                for (lane, address) in addresses.iter_mut().enumerate() {
                    *address = image.base
                        + u64::from(y[lane]) * u64::from(image.pitch)
                        + (u64::from(x[lane]) << shift);
                }
                Ok(active & mask_of(&by_lane(|lane| (x[lane] < image.size[0]) & (y[lane] < image.size[1]))))
            }
            Location::Shared { .. } | Location::Private { .. } => Ok(0),
        }
    }

    #[inline(always)]
    fn check_alignment(&self, active: Mask, address: impl Fn(usize) -> u64) -> Outcome {
        let bytes = self.component_bytes;
        let is_misaligned = |address: u64| address & (bytes as u64 - 1) != 0;
        // Lanes that are not active may hold anything, so look at each only if one is out of line.
        if is_misaligned((0..LANES).fold(0, |bits, lane| bits | address(lane)))
            && let Some(address) = each_lane(active).map(address).find(|&address| is_misaligned(address))
        {
            return Err(
                Cause::Unsupported(format!("a misaligned access of {bytes} bytes at {address:#x}")).into()
            );
        }
        Ok(())
    }
}
