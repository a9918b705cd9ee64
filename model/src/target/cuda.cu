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
vectors(float) vectors(half) vectors(uint) vectors(uchar) vectors(char)

#define approximate(name, instruction) \
    inlined float name(float x) { asm(instruction " %0, %0;" : "+f"(x)); return x; }
approximate(quick_sqrt, "sqrt.approx.f32")
approximate(quick_exp2, "ex2.approx.ftz.f32")
approximate(quick_log2, "lg2.approx.f32")
approximate(reciprocal, "rcp.approx.ftz.f32")

#define entry(size) extern "C" __global__ void __launch_bounds__(size)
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

