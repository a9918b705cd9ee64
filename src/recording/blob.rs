//! The contents of a recording's buffers.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, ModelFile, Result};

/// The bytes that are held in memory at once when a blob is only passed on.
const PIECE: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) enum Blob {
    Held(Arc<Vec<u8>>),
    /// Still in its file, and checked each time that it is read.
    Stored(Arc<Stored>),
}

pub(crate) struct Stored {
    pub(super) file: Arc<Mutex<ModelFile>>,
    pub(super) number: usize,
    pub(super) start: u64,
    pub(super) size: u64,
    pub(super) digest: blake3::Hash,
}

/// Reads a blob from start to end. The read that reaches the end fails if any byte was wrong.
pub(crate) struct BlobReader<'a> {
    blob: &'a Blob,
    position: u64,
    hasher: blake3::Hasher,
}

impl Blob {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Held(bytes) => bytes.len() as u64,
            Self::Stored(stored) => stored.size,
        }
    }

    pub(super) fn digest(&self) -> blake3::Hash {
        match self {
            Self::Held(bytes) => blake3::hash(bytes),
            Self::Stored(stored) => stored.digest,
        }
    }

    pub(crate) fn reader(&self) -> BlobReader<'_> {
        BlobReader { blob: self, position: 0, hasher: blake3::Hasher::new() }
    }

    /// All its bytes, in memory.
    pub(crate) fn bytes(&self) -> Result<Arc<Vec<u8>>> {
        if let Self::Held(bytes) = self {
            return Ok(bytes.clone());
        }
        let mut bytes = vec![0; self.size() as usize];
        self.reader().read(&mut bytes)?;
        Ok(bytes.into())
    }

    pub(super) fn write_to(&self, writer: &mut dyn Write) -> io::Result<()> {
        let (mut reader, mut piece) = (self.reader(), Vec::new());
        while reader.remaining() > 0 {
            piece.resize(reader.remaining().min(PIECE) as usize, 0);
            reader.read(&mut piece).map_err(io::Error::other)?;
            writer.write_all(&piece)?;
        }
        Ok(())
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl BlobReader<'_> {
    pub(crate) fn remaining(&self) -> u64 {
        self.blob.size() - self.position
    }

    /// Fills `piece`, which is no longer than what remains.
    pub(crate) fn read(&mut self, piece: &mut [u8]) -> Result<()> {
        let offset = self.position;
        self.position += piece.len() as u64;
        match self.blob {
            Blob::Held(bytes) => piece.copy_from_slice(&bytes[offset as usize..self.position as usize]),
            Blob::Stored(stored) => {
                let Stored { file, number, start, size, digest } = &**stored;
                let mut file = file.lock();
                file.read_once(start + offset, piece).map_err(Error::file(file.name()))?;
                self.hasher.update(piece);
                if self.position == *size && self.hasher.finalize() != *digest {
                    let (name, suspects) = (file.name().display(), file.suspects(&(*start..start + size)));
                    return Err(Error::BadRecording(format!("{name}: {}{suspects}", damaged(*number))));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn damaged(number: usize) -> String {
    format!("blob {number} is damaged: its checksum is wrong")
}
