//! PM4 packets, which the compute queue executes. Each function appends one command to `words`.
//!
//! The encodings are the same on RDNA3 and RDNA4. Names are those of Linux's `nvd.h` and `gc_11_0_0_offset.h`.

use crate::halves;

const NOP: u32 = 0x10;
const DISPATCH_DIRECT: u32 = 0x15;
const WAIT_REG_MEM: u32 = 0x3C;
const INDIRECT_BUFFER: u32 = 0x3F;
const EVENT_WRITE: u32 = 0x46;
const RELEASE_MEM: u32 = 0x49;
const ACQUIRE_MEM: u32 = 0x58;
const SET_SH_REG: u32 = 0x76;

/// The one packet that is a single word: a `NOP` with the highest count.
pub const FILLER: u32 = header(NOP, 0x4000);
/// The most words that an indirect buffer can hold.
pub const LONGEST_INDIRECT_BUFFER: usize = (1 << 20) - 1;
const INDIRECT_BUFFER_VALID: u32 = 1 << 23;

// Shader registers, counted from the start of their range.
const COMPUTE_START_X: u32 = 0x204;
const COMPUTE_PGM_LO: u32 = 0x20C;
const COMPUTE_DISPATCH_SCRATCH_BASE_LO: u32 = 0x210;
const COMPUTE_PGM_RSRC1: u32 = 0x212;
const COMPUTE_RESOURCE_LIMITS: u32 = 0x215;
const COMPUTE_TMPRING_SIZE: u32 = 0x218;
const COMPUTE_RESTART_X: u32 = 0x21B;
const COMPUTE_PGM_RSRC3: u32 = 0x228;
const COMPUTE_USER_DATA_0: u32 = 0x240;

// COMPUTE_DISPATCH_INITIATOR.
const COMPUTE_SHADER_EN: u32 = 1 << 0;
const FORCE_START_AT_000: u32 = 1 << 2;
const CS_W32_EN: u32 = 1 << 15;

// WAIT_REG_MEM.
const EQUAL: u32 = 3;
const GREATER_OR_EQUAL: u32 = 5;
const IN_MEMORY: u32 = 1 << 4;
const WRITE_THEN_WAIT: u32 = 1 << 6;
const POLL_INTERVAL: u32 = 4;

// Events, each with its index.
const CS_PARTIAL_FLUSH: u32 = 0x07 | 4 << 8;
const CACHE_FLUSH_AND_INV_TS_EVENT: u32 = 0x14 | 5 << 8;

/// The cache controls of `ACQUIRE_MEM`.
mod acquire {
    const GLI_INV: u32 = 1 << 0;
    const GLM_WB_INV: u32 = 0b11 << 4;
    const GLK_WB_INV: u32 = 0b11 << 6;
    const GLV_INV: u32 = 1 << 8;
    const GL1_INV: u32 = 1 << 9;
    const GL2_INV_WB: u32 = 0b11 << 14;

    pub const ABOVE_L2: u32 = GLM_WB_INV | GLK_WB_INV | GLV_INV | GL1_INV;
    pub const ALL: u32 = ABOVE_L2 | GLI_INV | GL2_INV_WB;
}

/// The cache controls of `RELEASE_MEM`, and what it writes.
mod release {
    const GLM_WB_INV: u32 = 0b11 << 12;
    const GLV_INV: u32 = 1 << 14;
    const GL1_INV: u32 = 1 << 15;
    const GL2_INV_WB: u32 = 0b11 << 20;
    const SEQ_FORWARD: u32 = 1 << 22;

    pub const KEEP_CACHES: u32 = 0;
    pub const FLUSH_CACHES: u32 = GLM_WB_INV | GLV_INV | GL1_INV | GL2_INV_WB | SEQ_FORWARD;

    pub const CONFIRM_WRITES: u32 = 2 << 24;
    pub const LOW_HALF: u32 = 1 << 29;
    pub const BOTH_HALVES: u32 = 2 << 29;
    pub const CLOCK: u32 = 3 << 29;
}

/// The registers of one launch of 32-wide waves.
#[derive(Debug, Clone, Copy)]
pub struct Dispatch<'a> {
    /// The address of the first instruction, a multiple of 256.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1` to `COMPUTE_PGM_RSRC3`.
    pub resources: [u32; 3],
    /// The address of the scratch memory, a multiple of 256.
    pub scratch: u64,
    /// `COMPUTE_TMPRING_SIZE`: how the scratch memory is divided among waves.
    pub scratch_layout: u32,
    /// What the first scalar registers start with.
    pub user_data: &'a [u32],
    /// The threads of one workgroup.
    pub workgroup: [u32; 3],
    /// The number of workgroups.
    pub groups: [u32; 3],
}

/// Starts a kernel, which may overlap the ones before it.
pub fn dispatch(words: &mut Vec<u32>, dispatch: &Dispatch<'_>) {
    let [rsrc1, rsrc2, rsrc3] = dispatch.resources;
    let [width, height, depth] = dispatch.workgroup;
    let [x, y, z] = dispatch.groups;
    set(words, COMPUTE_PGM_LO, &halves(dispatch.entry >> 8));
    set(words, COMPUTE_PGM_RSRC1, &[rsrc1, rsrc2]);
    set(words, COMPUTE_PGM_RSRC3, &[rsrc3]);
    set(words, COMPUTE_TMPRING_SIZE, &[dispatch.scratch_layout]);
    set(words, COMPUTE_DISPATCH_SCRATCH_BASE_LO, &halves(dispatch.scratch >> 8));
    set(words, COMPUTE_RESTART_X, &[0, 0, 0]);
    set(words, COMPUTE_USER_DATA_0, dispatch.user_data);
    set(words, COMPUTE_RESOURCE_LIMITS, &[0]);
    // The first workgroup, the workgroup's size, and two switches for statistics.
    set(words, COMPUTE_START_X, &[0, 0, 0, width, height, depth, 0, 0]);
    packet(words, DISPATCH_DIRECT, [x, y, z, CS_W32_EN | FORCE_START_AT_000 | COMPUTE_SHADER_EN]);
}

/// Waits until every kernel started so far has ended.
pub fn finish_dispatches(words: &mut Vec<u32>) {
    packet(words, EVENT_WRITE, [CS_PARTIAL_FLUSH]);
}

/// Lets later kernels see what finished ones wrote, by emptying the data caches above L2.
pub fn invalidate_shader_caches(words: &mut Vec<u32>) {
    acquire_mem(words, acquire::ABOVE_L2);
}

/// Lets later kernels see what anything wrote: flushes the host's writes, and empties every cache.
/// `request` and `done` are the registers of the flush's handshake.
pub fn memory_barrier(words: &mut Vec<u32>, [request, done]: [u32; 2]) {
    let (operation, all_clients) = (WRITE_THEN_WAIT | GREATER_OR_EQUAL, u32::MAX);
    packet(words, WAIT_REG_MEM, [operation, request, done, all_clients, all_clients, POLL_INTERVAL]);
    acquire_mem(words, acquire::ALL);
}

/// Holds the queue until the word at `address` is at least `value`.
pub fn wait(words: &mut Vec<u32>, address: u64, value: u32) {
    poll(words, GREATER_OR_EQUAL, address, value);
}

/// Holds the queue until the word at `address` is exactly `value`.
pub fn wait_for_equal(words: &mut Vec<u32>, address: u64, value: u32) {
    poll(words, EQUAL, address, value);
}

/// Stores `value` once all earlier work has ended and its writes have left the caches.
pub fn signal(words: &mut Vec<u32>, address: u64, value: u32) {
    release_mem(words, release::FLUSH_CACHES, release::LOW_HALF, address, value.into());
}

/// Stores `value` once all earlier work has ended.
pub fn write_u32(words: &mut Vec<u32>, address: u64, value: u32) {
    release_mem(words, release::KEEP_CACHES, release::LOW_HALF, address, value.into());
}

/// Stores `value` once all earlier work has ended.
pub fn write_u64(words: &mut Vec<u32>, address: u64, value: u64) {
    release_mem(words, release::KEEP_CACHES, release::BOTH_HALVES, address, value);
}

/// Stores the GPU's 64-bit clock once all earlier work has ended.
pub fn timestamp(words: &mut Vec<u32>, address: u64) {
    release_mem(words, release::KEEP_CACHES, release::CONFIRM_WRITES, 0, 0);
    release_mem(words, release::KEEP_CACHES, release::CLOCK, address, 0);
    acquire_mem(words, acquire::ALL);
}

/// Executes the `len` words at `address`.
pub fn indirect_buffer(words: &mut Vec<u32>, address: u64, len: usize) {
    debug_assert!(len <= LONGEST_INDIRECT_BUFFER);
    let [low, high] = halves(address);
    packet(words, INDIRECT_BUFFER, [low, high, INDIRECT_BUFFER_VALID | len as u32]);
}

/// Carries `data` in a packet that does nothing, after one word of header and `padding` zeros.
pub fn embed(words: &mut Vec<u32>, padding: usize, data: &[u32]) {
    words.push(header(NOP, padding + data.len()));
    words.resize(words.len() + padding, 0);
    words.extend(data);
}

fn poll(words: &mut Vec<u32>, test: u32, address: u64, value: u32) {
    let [low, high] = halves(address);
    packet(words, WAIT_REG_MEM, [IN_MEMORY | test, low, high, value, u32::MAX, POLL_INTERVAL]);
}

fn acquire_mem(words: &mut Vec<u32>, caches: u32) {
    // The size and base select all of memory.
    packet(words, ACQUIRE_MEM, [0, u32::MAX, u32::MAX, 0, 0, 0, caches]);
}

fn release_mem(words: &mut Vec<u32>, caches: u32, what: u32, address: u64, value: u64) {
    let ([low, high], [value_low, value_high]) = (halves(address), halves(value));
    packet(
        words,
        RELEASE_MEM,
        [CACHE_FLUSH_AND_INV_TS_EVENT | caches, what, low, high, value_low, value_high, 0],
    );
}

#[inline]
fn set(words: &mut Vec<u32>, register: u32, values: &[u32]) {
    words.extend([header(SET_SH_REG, 1 + values.len()), register]);
    words.extend(values);
}

fn packet<const N: usize>(words: &mut Vec<u32>, opcode: u32, body: [u32; N]) {
    words.push(header(opcode, N));
    words.extend(body);
}

const fn header(opcode: u32, body_len: usize) -> u32 {
    const TYPE_3: u32 = 3 << 30;
    TYPE_3 | (body_len as u32 - 1) << 16 | opcode << 8
}
