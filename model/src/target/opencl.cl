#define vectors(type) typedef type##2 type##x2; typedef type##4 type##x4;
vectors(float) vectors(uint) vectors(uchar) vectors(char)
#define load_half vload_half
#define load_halfx2 vloada_half2
#define load_halfx4 vloada_half4
#define store_half vstore_half_rte
#define store_halfx2 vstorea_half2_rte
#define store_halfx4 vstorea_half4_rte

float round_to_half(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}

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
#define from_bits as_float
#define to_bits as_uint
#define reciprocal(x) (1.0f / (x))
// Some drivers define these as macros.
#undef abs
#undef round
#undef fma
#define abs fabs
#define round rint
#define fma(a, b, c) ((a) * (b) + (c))

#define local_id ((uint)get_local_id(0))
#define group_id ((uint2)(get_group_id(0), get_group_id(1)))
#define workgroupBarrier() barrier(CLK_LOCAL_MEM_FENCE)

