#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef unsigned int uint;
typedef unsigned char uchar;
#define vectors(type)                                         \
    typedef type type##x2 __attribute__((ext_vector_type(2))); \
    typedef type type##x4 __attribute__((ext_vector_type(4)));
typedef half halfx8 __attribute__((ext_vector_type(8)));
typedef half halfx16 __attribute__((ext_vector_type(16)));
typedef uint uintx8 __attribute__((ext_vector_type(8)));
typedef float floatx8 __attribute__((ext_vector_type(8)));
vectors(float) vectors(half) vectors(uint) vectors(uchar) vectors(char)

#define entry(size) kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define input global const char *restrict
#define output global char *restrict
#define shared(name, size) local char name[size] __attribute__((aligned(16)))
#define GLOBAL global
#define LOCAL local
#define make(type, ...) (type)(__VA_ARGS__)

#define f32(x) ((float)(x))
#define i32(x) ((int)(x))
#define u32(x) ((uint)(x))
#define from_bits(x) __builtin_astype(x, float)
#define to_bits(x) __builtin_astype(x, uint)
#define round_to_half(x) ((float)(half)(x))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) < (b) ? (b) : (a))
#define abs __builtin_fabsf
#define floor __builtin_floorf
#define round __builtin_rintf
#define fma __builtin_fmaf
#define sqrt __builtin_amdgcn_sqrtf
#define reciprocal __builtin_amdgcn_rcpf
#define exp2 __builtin_amdgcn_exp2f
#define log2 __builtin_amdgcn_logf

#define pair(low, high) __builtin_astype((halfx2)((half)(low), (half)(high)), uint)
#define exchange(x, bit) __builtin_amdgcn_ds_swizzle(x, bit << 10 | 0x1f)

// The weights are the instruction's first factor, so that a thread's results lie in one row.
// Without the empty statement, clang 19 may move it and its inputs into a branch that only some lanes take.
#define accumulate(instruction, t0, t1, t2, t3, t4, t5, t6, t7, row, column)                \
    {                                                                                       \
        floatx8 t = instruction(column, row, (floatx8)(t0, t1, t2, t3, t4, t5, t6, t7));    \
        __asm__ volatile("" : "+v"(t));                                                     \
        t0 = t.s0, t1 = t.s1, t2 = t.s2, t3 = t.s3, t4 = t.s4, t5 = t.s5, t6 = t.s6, t7 = t.s7; \
    }
#ifdef __GFX11__
#define halves(...) __builtin_astype((uintx8)(__VA_ARGS__), halfx16)
#define matrix_step(t0, t1, t2, t3, t4, t5, t6, t7, a0, a1, a2, a3, a4, a5, a6, a7, ...)         \
    accumulate(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32, t0, t1, t2, t3, t4, t5, t6, t7, \
               halves(a0, a1, a2, a3, a4, a5, a6, a7), halves(__VA_ARGS__))
#else
#define halves(...) __builtin_astype((uintx4)(__VA_ARGS__), halfx8)
#define matrix_step(t0, t1, t2, t3, t4, t5, t6, t7, a0, a1, a2, a3, ...)                               \
    accumulate(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12, t0, t1, t2, t3, t4, t5, t6, t7, \
               halves(a0, a1, a2, a3), halves(__VA_ARGS__))
#endif

#define local_id __builtin_amdgcn_workitem_id_x()
#define group_id ((uintx2){__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y()})
#define workgroupBarrier()                                 \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
    __builtin_amdgcn_s_barrier();                          \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")

