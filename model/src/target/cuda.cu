typedef unsigned int uint;
typedef unsigned char uchar;
#define inlined __device__ __forceinline__

struct half {
    unsigned short bits;
    half() = default;
    inlined half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    inlined operator float() const { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
};
#define vectors(type)                                          \
    struct alignas(2 * sizeof(type)) type##x2 { type s0, s1; }; \
    struct alignas(4 * sizeof(type)) type##x4 { type s0, s1, s2, s3; };
struct alignas(16) halfx8 { half s0, s1, s2, s3, s4, s5, s6, s7; };
vectors(float) vectors(half) vectors(uint) vectors(uchar) vectors(char)

#define approximate(name, instruction) \
    inlined float name(float x) { asm(instruction " %0, %0;" : "+f"(x)); return x; }
approximate(quick_sqrt, "sqrt.approx.f32")
approximate(quick_exp2, "ex2.approx.ftz.f32")
approximate(quick_log2, "lg2.approx.f32")
approximate(reciprocal, "rcp.approx.ftz.f32")

inlined uint pair(float low, float high) {
    uint both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}
#define exchange(x, bit) __shfl_xor_sync(0xffffffffu, x, bit)

#define mma(t0, t1, t2, t3, a0, a1, a2, a3, b0, b1)                                                                \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(t0), "+f"(t1), "+f"(t2), "+f"(t3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
#define matrix_step(t0, t1, t2, t3, a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3) \
    mma(t0, t1, t2, t3, a0, a4, a1, a5, b0, b1);                                    \
    mma(t0, t1, t2, t3, a2, a6, a3, a7, b2, b3)

// Tells hcq that each kernel here may start before the last has ended.
__device__ int hcq_waits_itself;
#define let_next_start() asm volatile("griddepcontrol.launch_dependents;")
#define await_inputs() asm volatile("griddepcontrol.wait;" ::: "memory")

// A launch brings its weights into the second-level cache, while the last kernel still runs.
// Large ones go by the copy engine, which holds up no thread.
inlined void prefetch(const char *weights, uint size, uint threads) {
    if (size > 1u << 16) {
        uint share = (min(size, 1u << 24) / gridDim.x) & ~15u;
        if (threadIdx.x == 0 && share)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(weights + blockIdx.x * share), "r"(share));
        return;
    }
#pragma unroll 1
    for (uint at = (blockIdx.x * threads + threadIdx.x) * 128; at < size; at += gridDim.x * threads * 128)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(weights + at));
}

// Without the 1, the compiler saves registers by putting off loads until they are needed.
#define entry(size) extern "C" __global__ void __launch_bounds__(size, 1)
#define input const char *
#define output char *
#define shared(name, size) __shared__ __align__(16) char name[size]
#define make(type, ...) type{__VA_ARGS__}
#define GLOBAL
#define LOCAL

#define f32(x) ((float)(x))
#define i32(x) ((int)(x))
#define u32(x) ((uint)(x))
#define from_bits __uint_as_float
#define to_bits __float_as_uint
#define round_to_half(x) ((float)half(x))
#define abs fabsf
#define floor floorf
#define round rintf
#define fma fmaf
#define sqrt quick_sqrt
#define exp2 quick_exp2
#define log2 quick_log2

#define local_id threadIdx.x
#define group_id blockIdx
#define workgroupBarrier __syncthreads

