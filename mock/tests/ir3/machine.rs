//! Flat GPU memory, and a way to run one dispatch on it.

use std::collections::HashMap;

use hcq_mock::ir3::Dispatch;
use hcq_mock::shader::{Execution, Fault, Memory, PAGE_SIZE, Protection};

/// Sparse memory in which only what was placed is mapped.
#[derive(Default)]
pub struct Machine {
    pages: HashMap<u64, [u8; PAGE_SIZE]>,
    allocations: u64,
}

fn split(address: u64) -> (u64, usize) {
    (address / PAGE_SIZE as u64, address as usize % PAGE_SIZE)
}

impl Machine {
    pub fn place(&mut self, address: u64, bytes: &[u8]) {
        for (address, &byte) in (address..).zip(bytes) {
            let (page, offset) = split(address);
            self.pages.entry(page).or_insert([0; _])[offset] = byte;
        }
    }

    /// Places bytes just below a multiple of 4 GiB, so that addresses within them carry into the high word.
    pub fn allocate(&mut self, bytes: &[u8]) -> u64 {
        self.allocations += 1;
        let address = (self.allocations << 32) - 64;
        self.place(address, bytes);
        address
    }

    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        (address..).take(length).map(split).map(|(page, offset)| self.pages[&page][offset]).collect()
    }

    pub fn run(&mut self, dispatch: &Dispatch) -> Result<Execution, Fault> {
        dispatch.run(self, &|| false)
    }
}

impl Memory for Machine {
    fn load_page(&mut self, address: u64, bytes: &mut [u8; PAGE_SIZE]) -> Result<Protection, String> {
        *bytes = *self.pages.get(&split(address).0).ok_or("nothing is mapped there")?;
        Ok(Protection::ReadWrite)
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        self.place(address, bytes);
    }
}

/// The little-endian words of some bytes.
pub fn words<T: zerocopy::FromBytes>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(|word| T::read_from_bytes(word).unwrap()).collect()
}
