//! One firmware file, and the header that all of them share (Linux's `amdgpu_ucode.h`).

use std::io;
use std::ops::RangeInclusive;

use super::{FirmwareSource, Image};
use crate::bus::STAGING_SIZE;
use crate::discovery::Version;

const COMMON_HEADER_SIZE: usize = 32;
/// An image goes through the staging memory with a zero word behind it.
const LARGEST_IMAGE: usize = STAGING_SIZE - 4;

pub(super) type Result<T> = std::result::Result<T, FirmwareError>;

/// A firmware file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the firmware file {file}: {problem}")]
pub struct FirmwareError {
    /// The file's name, such as `sdma_7_0_1.bin`.
    pub file: String,
    /// What is wrong with it.
    pub problem: FirmwareProblem,
}

/// What is wrong with a firmware file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants and fields are")]
pub enum FirmwareProblem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it is cut short, with {found} of {expected} bytes")]
    Truncated { found: usize, expected: usize },
    #[error("it is not AMD GPU firmware")]
    Foreign,
    #[error("it is for a block of major version {found}, and this GPU's has {expected}")]
    OtherHardware { found: u16, expected: u8 },
    #[error("its header has version {major}.{minor}, which is not known for this kind of file")]
    UnknownLayout { major: u16, minor: u16 },
    #[error("its header places {size} bytes at {offset}, which is no part of the file")]
    PartOutside { offset: usize, size: usize },
    #[error("it has a part of {0} bytes, and at most {LARGEST_IMAGE} can be sent")]
    PartTooLarge(usize),
    #[error("it lacks {0}")]
    PartMissing(&'static str),
}

/// A file that is whole, and made for the right hardware.
pub(super) struct File {
    name: String,
    bytes: Vec<u8>,
}

impl File {
    /// Reads `{block}_{version}{suffix}.bin`.
    pub fn read(source: &dyn FirmwareSource, block: &str, version: Version, suffix: &str) -> Result<Self> {
        let name = format!("{block}_{}{suffix}.bin", version.to_string().replace('.', "_"));
        let file = match source.read(&name) {
            Ok(bytes) => Self { name, bytes },
            Err(cause) => {
                return Err(FirmwareError { file: name, problem: FirmwareProblem::Unreadable(cause) });
            }
        };
        file.check(version.0[0]).map(|()| file)
    }

    fn check(&self, major_version: u8) -> Result<()> {
        let (size, header_size, payload) = (self.size(0)?, self.size(4)?, self.payload_offset()?);
        let (found, hardware) = (self.bytes.len(), self.halves(12)?.0);
        if !(COMMON_HEADER_SIZE..=payload.min(4096)).contains(&header_size) || payload > size || found > size
        {
            self.fail(FirmwareProblem::Foreign)
        } else if found < size {
            self.fail(FirmwareProblem::Truncated { found, expected: size })
        } else if hardware != major_version.into() {
            self.fail(FirmwareProblem::OtherHardware { found: hardware, expected: major_version })
        } else {
            Ok(())
        }
    }

    /// The header's version, which must lie in the `known` ranges of major and minor numbers.
    pub fn layout(&self, known: [RangeInclusive<u16>; 2]) -> Result<(u16, u16)> {
        match self.halves(8)? {
            (major, minor) if known[0].contains(&major) && known[1].contains(&minor) => Ok((major, minor)),
            (major, minor) => self.fail(FirmwareProblem::UnknownLayout { major, minor }),
        }
    }

    pub fn payload_offset(&self) -> Result<usize> {
        self.size(24)
    }

    /// The payload as a whole, as an image of type `kind`.
    pub fn payload(&self, kind: u32) -> Result<Image> {
        self.part(kind, 24, 20)
    }

    /// The image whose offset and size stand in the header at the given positions.
    pub fn part(&self, kind: u32, offset_at: usize, size_at: usize) -> Result<Image> {
        self.image(kind, self.size(offset_at)?, self.size(size_at)?)
    }

    pub fn image(&self, kind: u32, offset: usize, size: usize) -> Result<Image> {
        match self.bytes.get(offset..offset.saturating_add(size)) {
            None | Some([]) => self.fail(FirmwareProblem::PartOutside { offset, size }),
            Some(_) if size > LARGEST_IMAGE => self.fail(FirmwareProblem::PartTooLarge(size)),
            Some(bytes) => Ok(Image { file: self.name.clone(), kind, bytes: bytes.to_vec() }),
        }
    }

    pub fn size(&self, at: usize) -> Result<usize> {
        self.word(at).map(|word| word as usize)
    }

    pub fn word(&self, at: usize) -> Result<u32> {
        match self.bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(&word) => Ok(u32::from_le_bytes(word)),
            None => {
                let expected = COMMON_HEADER_SIZE.max(at + 4);
                self.fail(FirmwareProblem::Truncated { found: self.bytes.len(), expected })
            }
        }
    }

    fn halves(&self, at: usize) -> Result<(u16, u16)> {
        self.word(at).map(|word| (word as u16, (word >> 16) as u16))
    }

    pub fn fail<T>(&self, problem: FirmwareProblem) -> Result<T> {
        Err(FirmwareError { file: self.name.clone(), problem })
    }
}
