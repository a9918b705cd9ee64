// The conformance suite's kernels. Each thread writes one word of `result`.

struct Size { width: u32, height: u32 }

@group(0) @binding(0) var<storage, read_write> result: array<u32>;
@group(0) @binding(1) var<storage, read> a: array<u32>;
@group(0) @binding(2) var<storage, read> b: array<u32>;
@group(0) @binding(2) var<uniform> amount: u32;
@group(0) @binding(1) var<uniform> size: Size;
var<workgroup> tile: array<u32, 256>;

@compute @workgroup_size(64)
fn add_scalar(@builtin(global_invocation_id) id: vec3<u32>) {
    result[id.x] = a[id.x] + amount;
}

@compute @workgroup_size(64)
fn add(@builtin(global_invocation_id) id: vec3<u32>) {
    result[id.x] = a[id.x] + b[id.x];
}

@compute @workgroup_size(64)
fn accumulate(@builtin(global_invocation_id) id: vec3<u32>) {
    result[id.x] += a[id.x];
}

// Packs the thread's place in the grid.
@compute @workgroup_size(4, 2, 2)
fn coordinates(@builtin(global_invocation_id) id: vec3<u32>) {
    result[(id.z * size.height + id.y) * size.width + id.x] = id.x | (id.y << 10) | (id.z << 20);
}

// Reverses each run of 256 words, through shared memory.
@compute @workgroup_size(256)
fn reverse(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = a[id.x];
    workgroupBarrier();
    result[id.x] = tile[255 - lane];
}
