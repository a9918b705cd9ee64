// The conformance suite's kernels for OpenCL, CUDA and the Radeons. kernels.wgsl says what each does.

#define KERNEL(x, y, z) kernel __attribute__((reqd_work_group_size(x, y, z))) void
#ifdef __AMDGCN__
// Clang has no OpenCL library for them.
typedef unsigned int uint;
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define LOCAL(axis) __builtin_amdgcn_workitem_id_##axis()
#define BARRIER()                                          \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
    __builtin_amdgcn_s_barrier();                          \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#elif defined(__NVPTX__)
typedef unsigned int uint;
#define GROUP(axis) __nvvm_read_ptx_sreg_ctaid_##axis()
#define LOCAL(axis) __nvvm_read_ptx_sreg_tid_##axis()
#define BARRIER() __syncthreads()
#else
enum { axis_x, axis_y, axis_z };
#define GROUP(axis) get_group_id(axis_##axis)
#define LOCAL(axis) get_local_id(axis_##axis)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#endif

KERNEL(64, 1, 1) add_scalar(global uint *result, global const uint *a, uint amount) {
    uint index = GROUP(x) * 64 + LOCAL(x);
    result[index] = a[index] + amount;
}

KERNEL(64, 1, 1) add(global uint *result, global const uint *a, global const uint *b) {
    uint index = GROUP(x) * 64 + LOCAL(x);
    result[index] = a[index] + b[index];
}

KERNEL(64, 1, 1) accumulate(global uint *result, global const uint *a) {
    uint index = GROUP(x) * 64 + LOCAL(x);
    result[index] += a[index];
}

KERNEL(4, 2, 2) coordinates(global uint *result, uint width, uint height) {
    uint x = GROUP(x) * 4 + LOCAL(x), y = GROUP(y) * 2 + LOCAL(y), z = GROUP(z) * 2 + LOCAL(z);
    result[(z * height + y) * width + x] = x | y << 10 | z << 20;
}

KERNEL(256, 1, 1) reverse(global uint *result, global const uint *a) {
    local uint tile[256];
    uint index = GROUP(x) * 256 + LOCAL(x);
    tile[LOCAL(x)] = a[index];
    BARRIER();
    result[index] = tile[255 - LOCAL(x)];
}
