// Lets one C file be compiled both for a Radeon and for the host.
//
// A kernel named RESULT_OPERAND_what reads three arrays of COUNT operands and writes one of COUNT results.
// It runs in GROUPS workgroups of THREADS threads, which on the host are real threads.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define VECTOR(type, lanes) typeof(type __attribute__((ext_vector_type(lanes))))
#define THREADS 64
#define GROUPS 16
#define COUNT (THREADS * GROUPS)

#ifdef __AMDGCN__
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define ENTRY __attribute__((amdgpu_kernel))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define EITHER(gpu, host) (gpu)

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#else
#define GLOBAL
#define SHARED static
#define ENTRY
#define EITHER(gpu, host) (host)

extern _Thread_local u32 THREAD, GROUP;
void barrier(void);
#endif

#define INDEX (GROUP * THREADS + THREAD)
#define LANE (THREAD % 32)

#define KERNEL(R, T, name)                                                                                 \
    ENTRY void R##_##T##_##name(GLOBAL R *restrict out, GLOBAL const T *restrict A,                        \
                                GLOBAL const T *restrict B, GLOBAL const T *restrict C)

// An expression of a, b and c, for the vector unit.
#define EACH(R, T, name, ...)                                                                              \
    KERNEL(R, T, name) {                                                                                   \
        T a = A[INDEX], b = B[INDEX], c = C[INDEX];                                                        \
        out[INDEX] = (__VA_ARGS__);                                                                        \
    }

// The same, and again with operands that all lanes share, which the compiler gives to the scalar unit.
#define BOTH(R, T, name, ...)                                                                              \
    EACH(R, T, name, __VA_ARGS__)                                                                          \
    KERNEL(R, T, name##_uniform) {                                                                         \
        _Pragma("clang loop unroll(disable) vectorize(disable)")                                           \
        for (u32 i = GROUP * THREADS; i < (GROUP + 1) * THREADS; i++) {                                    \
            T a = A[i], b = B[i], c = C[i];                                                                \
            out[i] = (__VA_ARGS__);                                                                        \
        }                                                                                                  \
    }

#define MIN(a, b) __builtin_elementwise_min(a, b)
#define MAX(a, b) __builtin_elementwise_max(a, b)
#define BITS(type, value) __builtin_bit_cast(type, value)
