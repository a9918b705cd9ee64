#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef unsigned int uint;
typedef unsigned char uchar;
#define vectors(type)                                         \
    typedef type type##x2 __attribute__((ext_vector_type(2))); \
    typedef type type##x4 __attribute__((ext_vector_type(4)));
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

#define local_id __builtin_amdgcn_workitem_id_x()
#define group_id ((uintx2){__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y()})
#define workgroupBarrier()                                 \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
    __builtin_amdgcn_s_barrier();                          \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")

