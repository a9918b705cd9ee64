//! Sparse memory. A chunk whose bytes are all alike takes no room, so clearing gigabytes is cheap.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

const CHUNK: u64 = 64 << 10;

enum Chunk {
    Uniform(u8),
    Bytes(Box<[u8]>),
}

pub struct Store {
    chunks: HashMap<u64, Chunk>,
    unwritten: Chunk,
}

/// Cuts `range` at multiples of `size`, into the number of each unit and the offsets in it.
pub fn cut(range: Range<u64>, size: u64) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut at = range.start;
    iter::from_fn(move || {
        let (unit, offset) = (at / size, at % size);
        let len = (size - offset).min(range.end.checked_sub(at).filter(|&left| left > 0)?);
        at += len;
        Some((unit, offset as usize..(offset + len) as usize))
    })
}

impl Store {
    pub fn new(unwritten: u8) -> Self {
        Self { chunks: HashMap::new(), unwritten: Chunk::Uniform(unwritten) }
    }

    pub fn read(&self, address: u64, mut bytes: &mut [u8]) {
        for (number, offsets) in cut(address..address.saturating_add(bytes.len() as u64), CHUNK) {
            let part = bytes.split_off_mut(..offsets.len()).unwrap_or_default();
            match self.chunk(number) {
                Chunk::Uniform(byte) => part.fill(*byte),
                Chunk::Bytes(stored) => part.copy_from_slice(&stored[offsets]),
            }
        }
    }

    pub fn write(&mut self, address: u64, mut bytes: &[u8]) {
        for (number, offsets) in cut(address..address + bytes.len() as u64, CHUNK) {
            let part = bytes.split_off(..offsets.len()).unwrap_or_default();
            self.bytes_mut(number)[offsets].copy_from_slice(part);
        }
    }

    /// Gives each byte the part of `pattern` that its address picks.
    pub fn fill(&mut self, range: Range<u64>, pattern: [u8; 4]) {
        let uniform = pattern == [pattern[0]; 4];
        for (number, offsets) in cut(range, CHUNK) {
            match self.chunk(number) {
                Chunk::Uniform(byte) if uniform && *byte == pattern[0] => {}
                _ if uniform && offsets.len() == CHUNK as usize => {
                    self.chunks.insert(number, Chunk::Uniform(pattern[0]));
                }
                _ => {
                    let bytes = self.bytes_mut(number);
                    offsets.for_each(|offset| bytes[offset] = pattern[offset % 4]);
                }
            }
        }
    }

    pub fn copy(&mut self, source: u64, destination: Range<u64>) {
        let mut at = destination.start;
        for (number, offsets) in cut(source..source + (destination.end - at), CHUNK) {
            let end = at + offsets.len() as u64;
            match self.chunk(number) {
                &Chunk::Uniform(byte) => self.fill(at..end, [byte; 4]),
                Chunk::Bytes(stored) => {
                    let part = stored[offsets].to_vec();
                    self.write(at, &part);
                }
            }
            at = end;
        }
    }

    fn chunk(&self, number: u64) -> &Chunk {
        self.chunks.get(&number).unwrap_or(&self.unwritten)
    }

    fn bytes_mut(&mut self, number: u64) -> &mut [u8] {
        if let &Chunk::Uniform(byte) = self.chunk(number) {
            self.chunks.insert(number, Chunk::Bytes(vec![byte; CHUNK as usize].into()));
        }
        match self.chunks.get_mut(&number) {
            Some(Chunk::Bytes(bytes)) => bytes,
            _ => unreachable!("the chunk was just given its bytes"),
        }
    }
}
