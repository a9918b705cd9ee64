//! Camera frames, and the ways in which a model looks at them.

use hcq::SharedMemory;

use super::require;
use crate::Result;

/// Offsets in a frame travel as floats, which are exact up to here.
const MAX_SIZE: usize = 1 << 24;

/// Takes a pixel `(x, y, 1)` of the model's picture to the camera's, row by row.
pub type Matrix = [[f32; 3]; 3];

/// Rows of luma, and then rows of half as many pairs of U and V.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nv12 {
    /// Pixels in a row.
    pub width: usize,
    /// Rows of luma.
    pub height: usize,
    /// Bytes from one row to the next, in both planes.
    pub stride: usize,
    /// Where the chroma starts.
    pub uv_offset: usize,
}

impl Nv12 {
    /// The cameras of a comma 3X.
    pub const COMMA_3X: Self = Self::padded(1928, 1208);
    /// The cameras of a comma four.
    pub const COMMA_FOUR: Self = Self::padded(1344, 760);

    /// As openpilot's camerad lays a frame out.
    pub const fn padded(width: usize, height: usize) -> Self {
        let stride = width.div_ceil(128).saturating_mul(128);
        Self {
            width,
            height,
            stride,
            uv_offset: stride.saturating_mul(height.div_ceil(32)).saturating_mul(32),
        }
    }

    /// With no gaps, as in a raw video file.
    pub const fn tight(width: usize, height: usize) -> Self {
        Self { width, height, stride: width, uv_offset: width.saturating_mul(height) }
    }

    /// The bytes up to the end of the chroma.
    pub fn size(&self) -> usize {
        self.uv_offset.saturating_add(self.stride.saturating_mul(self.height / 2))
    }

    /// Says what is wrong with it, if anything is.
    pub fn check(&self) -> Result<()> {
        let Self { width, height, stride, uv_offset } = *self;
        let is_even = width > 0 && height > 0 && (width | height).is_multiple_of(2);
        require!(
            is_even,
            "a frame of {width} x {height} pixels is not NV12: both must be even, and not zero"
        );
        require!(stride >= width, "the stride {stride} is less than the width {width}");
        let luma = stride.saturating_mul(height);
        require!(
            uv_offset >= luma,
            "with a stride of {stride} the luma has {luma} bytes, but the chroma starts at {uv_offset}"
        );
        require!(self.size() <= MAX_SIZE, "a frame has {} bytes, and the limit is {MAX_SIZE}", self.size());
        Ok(())
    }
}

/// The bytes of a frame.
#[derive(Clone, Copy, Debug)]
pub enum Picture<'a> {
    /// The Adreno and OpenCL read it in place. It is imported the first time that it is seen.
    Shared(&'a SharedMemory),
    /// It is copied.
    Bytes(&'a [u8]),
}

/// One camera's frame, and where the model looks in it.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The frame.
    pub picture: Picture<'a>,
    /// How it is laid out.
    pub layout: Nv12,
    /// Where its last row gives zero, as everywhere before the first calibration, the first pixel is read.
    pub matrix: Matrix,
}

impl View<'_> {
    pub(super) fn check(&self, camera: usize, expected: Nv12) -> Result<()> {
        let Self { layout, matrix, .. } = self;
        require!(*layout == expected, "frame {camera} is {layout:?}, but the warp is for {expected:?}");
        let (needed, size) = match self.picture {
            Picture::Shared(memory) => (layout.size(), memory.size() as usize),
            Picture::Bytes(bytes) => (layout.size(), bytes.len()),
        };
        require!(size >= needed, "frame {camera} is too short: it has {size} of its {needed} bytes");
        let is_finite = matrix.as_flattened().iter().all(|entry| entry.is_finite());
        require!(is_finite, "the matrix of frame {camera} is not finite: {matrix:?}");
        Ok(())
    }
}

/// The picture that a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The narrow and the wide road camera, each as four planes of luma, U and V: `(2, 6, 128, 256)`.
    /// Outside a frame its edge repeats.
    Driving,
    /// The luma of one camera: `(960, 1440)`. Outside the frame it is 16.
    DriverMonitoring,
}

impl Form {
    /// The cameras, the planes of each, and their rows and columns.
    pub const fn shape(self) -> [usize; 4] {
        match self {
            Self::Driving => [2, 6, 128, 256],
            Self::DriverMonitoring => [1, 1, 960, 1440],
        }
    }

    /// The frames that it takes.
    pub const fn cameras(self) -> usize {
        self.shape()[0]
    }

    /// The elements that come from one camera.
    pub(super) const fn camera_size(self) -> usize {
        let [_, planes, rows, columns] = self.shape();
        planes * rows * columns
    }

    /// All its elements.
    pub const fn elements(self) -> usize {
        self.cameras() * self.camera_size()
    }
}
