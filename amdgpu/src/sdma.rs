//! SDMA packets, which the copy engine executes. Each function appends one command to `words`.
//!
//! The encodings are the same in SDMA 6 and 7. Names are those of Linux's `sdma_v6_0_0_pkt_open.h`.

use crate::halves;

/// A `NOP`, which is a single word.
pub const FILLER: u32 = 0;
/// The most bytes that one packet copies or fills.
pub const LARGEST_COPY: u64 = 1 << 30;

const COPY_LINEAR: u32 = 1;
const WRITE_LINEAR: u32 = 2;
const FENCE: u32 = 5;
const POLL_REGMEM: u32 = 8;
const CONST_FILL: u32 = 11;
const TIMESTAMP_GET_GLOBAL: u32 = 13 | 2 << 8;

const FENCE_UNCACHED: u32 = 3 << 16;
const FILL_WORDS: u32 = 2 << 30;
const POLL_EQUAL: u32 = 3 << 28;
const POLL_GREATER_OR_EQUAL: u32 = 5 << 28;
const POLL_MEMORY: u32 = 1 << 31;
const POLL_INTERVAL: u32 = 4;
const POLL_FOREVER: u32 = 0xFFF << 16;

/// Copies `len` bytes between ranges that do not overlap. Neither needs any alignment.
pub fn copy(words: &mut Vec<u32>, to: u64, from: u64, len: u64) {
    for (offset, count) in pieces(len) {
        words.extend([COPY_LINEAR, count, 0]);
        words.extend(halves(from + offset));
        words.extend(halves(to + offset));
    }
}

/// Zeroes `len` bytes. The address and the length are multiples of 4 (Mesa's `radv_sdma.c`).
pub fn zero(words: &mut Vec<u32>, address: u64, len: u64) {
    for (offset, count) in pieces(len) {
        packet(words, CONST_FILL | FILL_WORDS, address + offset, [0, count]);
    }
}

/// Stores `bytes`, which are one or more whole words, from `address` on.
pub fn write(words: &mut Vec<u32>, address: u64, bytes: &[u8]) {
    let (values, _) = bytes.as_chunks();
    packet(words, WRITE_LINEAR, address, [values.len() as u32 - 1]);
    words.extend(values.iter().copied().map(u32::from_le_bytes));
}

/// Waits until the copies so far have ended, which a `NOP` does (Mesa's `radv_sdma.c`).
pub fn finish_copies(words: &mut Vec<u32>) {
    words.push(FILLER);
}

/// Holds the queue until the word at `address` is at least `value`.
pub fn wait(words: &mut Vec<u32>, address: u64, value: u32) {
    poll(words, POLL_GREATER_OR_EQUAL, address, value);
}

/// Holds the queue until the word at `address` is exactly `value`.
pub fn wait_for_equal(words: &mut Vec<u32>, address: u64, value: u32) {
    poll(words, POLL_EQUAL, address, value);
}

/// Stores `value` once all earlier work has ended.
pub fn signal(words: &mut Vec<u32>, address: u64, value: u32) {
    packet(words, FENCE | FENCE_UNCACHED, address, [value]);
}

/// Stores the GPU's 64-bit clock.
pub fn timestamp(words: &mut Vec<u32>, address: u64) {
    packet(words, TIMESTAMP_GET_GLOBAL, address, []);
}

fn poll(words: &mut Vec<u32>, test: u32, address: u64, value: u32) {
    packet(words, POLL_REGMEM | POLL_MEMORY | test, address, [value, u32::MAX, POLL_FOREVER | POLL_INTERVAL]);
}

fn packet<const N: usize>(words: &mut Vec<u32>, header: u32, address: u64, rest: [u32; N]) {
    let [low, high] = halves(address);
    words.extend([header, low, high]);
    words.extend(rest);
}

/// Cuts `len` bytes into packets: the offset of each, and its size less one.
fn pieces(len: u64) -> impl Iterator<Item = (u64, u32)> {
    let count = move |offset| (u64::min(len - offset, LARGEST_COPY) - 1) as u32;
    (0..len).step_by(LARGEST_COPY as usize).map(move |offset| (offset, count(offset)))
}
