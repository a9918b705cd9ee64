//! Copies of ranges that OpenCL cannot give a kernel where they lie.
//!
//! Core OpenCL has no two-dimensional image over a buffer, and a device may want its sub-buffers aligned more
//! strictly than our views are. A *mirror* stands in for such a range. It is filled before a launch only if the
//! range has changed, so weights are copied once, and it is saved after a launch that writes it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Gpu;
use super::driver::{self, Object, Queue, Shape};
use super::memory::{Memory, place};
use crate::ImageLayout;
use crate::backend::{Placement, Region};
use crate::ranges::overlap;

/// What a kernel sees a range as, unless as a buffer.
pub(super) type Image = Option<(Shape, ImageLayout)>;

pub(super) struct Mirror {
    pub(super) object: Object,
    /// An image's rows without their gaps, since it can only be copied to and from those.
    rows: Option<Object>,
    /// What an `image1d_buffer_t` lies in.
    _backing: Option<Object>,
    region: Region,
    image: Image,
    stale: AtomicBool,
}

/// The mirrors of one allocation.
#[derive(Default)]
pub(super) struct Mirrors(Mutex<Index>);

#[derive(Default)]
struct Index {
    by_offset: BTreeMap<u64, Vec<Weak<Mirror>>>,
    longest: u64,
}

impl Mirror {
    /// The one mirror of this range in this form.
    pub(super) fn of(gpu: &Gpu, region: &Region, image: Image) -> driver::Result<Arc<Self>> {
        let index = &mut *region.memory::<Memory>().mirrors.0.lock();
        let here = index.by_offset.entry(region.offset).or_default();
        here.retain(|mirror| mirror.strong_count() > 0);
        let same = |mirror: &Arc<Self>| mirror.region.size == region.size && mirror.image == image;
        if let Some(known) = here.iter().filter_map(Weak::upgrade).find(same) {
            return Ok(known);
        }
        let (object, rows, _backing) = match &image {
            None => (gpu.context.buffer(region.size as usize)?, None, None),
            Some((shape, layout)) => {
                let tight = || gpu.context.buffer(layout.row_size() as usize * layout.height as usize);
                let has_gaps = layout.height > 1 && u64::from(layout.pitch) > layout.row_size();
                let backing = (*shape == Shape::LineInBuffer).then(tight).transpose()?;
                (
                    gpu.context.image(*shape, layout, backing.as_ref())?,
                    has_gaps.then(tight).transpose()?,
                    backing,
                )
            }
        };
        let mirror =
            Arc::new(Self { object, rows, _backing, region: region.clone(), image, stale: true.into() });
        here.push(Arc::downgrade(&mirror));
        index.longest = index.longest.max(region.size);
        Ok(mirror)
    }

    /// Makes it hold what its range holds. The host may have changed its own memory at any time.
    pub(super) fn refresh(&self, queue: &Queue) -> driver::Result<()> {
        let Self { object, region, .. } = self;
        if !self.stale.swap(false, Ordering::Relaxed) && region.allocation.placement == Placement::Device {
            return Ok(());
        }
        match (&self.image, &self.rows) {
            (None, _) => queue.copy((object, 0), place(region), region.size as usize),
            (Some((_, layout)), None) => queue.load_image(object, place(region), layout),
            (Some((_, layout)), Some(rows)) => {
                queue.copy_rows(
                    ((rows, 0), layout.row_size() as usize),
                    (place(region), layout.pitch as usize),
                    layout,
                )?;
                queue.load_image(object, (rows, 0), layout)
            }
        }
    }

    /// Makes its range hold what it holds.
    pub(super) fn save(&self, queue: &Queue) -> driver::Result<()> {
        let Self { object, region, .. } = self;
        changed(region);
        self.stale.store(false, Ordering::Relaxed);
        match (&self.image, &self.rows) {
            (None, _) => queue.copy(place(region), (object, 0), region.size as usize),
            (Some((_, layout)), None) => queue.save_image(place(region), object, layout),
            (Some((_, layout)), Some(rows)) => {
                queue.save_image((rows, 0), object, layout)?;
                queue.copy_rows(
                    (place(region), layout.pitch as usize),
                    ((rows, 0), layout.row_size() as usize),
                    layout,
                )
            }
        }
    }
}

/// Notes that a range was written, so that the mirrors of its bytes are filled again.
pub(super) fn changed(region: &Region) {
    let index = region.memory::<Memory>().mirrors.0.lock();
    let near =
        index.by_offset.range(region.offset.saturating_sub(index.longest)..region.offset + region.size);
    for mirror in near.flat_map(|(_, mirrors)| mirrors).filter_map(Weak::upgrade) {
        if overlap(&mirror.region.addresses(), &region.addresses()) {
            mirror.stale.store(true, Ordering::Relaxed);
        }
    }
}
