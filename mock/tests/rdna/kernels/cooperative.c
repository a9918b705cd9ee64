// Control flow, memory, and lanes and waves that work together.

#include "prelude.h"

EACH(u32, u32, divergent_loop, ({
         u32 steps = 0;
         for (u32 n = a % 1000 + 1; n != 1 && steps < b % 200; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
         steps;
     }))

KERNEL(u32, u32, nested_branches) {
    u32 a = A[INDEX];
    if (a % 7 == 0) return;
    if (a & 1) {
        for (u32 i = 0; i < a % 5; i++)
            if (B[(INDEX + i) % COUNT] & 2) a += C[i];
    } else {
        a = a & 4 ? B[a % COUNT] : a / (C[INDEX] | 1);
    }
    out[INDEX] = a;
}

KERNEL(f32, i8, tiled_product) {
    SHARED f32 left[8][9], right[8][8];
    u32 row = THREAD / 8, column = THREAD % 8;
    f32 sum = 0;
    for (u32 k = 0; k < 32; k += 8) {
        left[row][column] = A[(GROUP / 4 * 8 + row) * 32 + k + column];
        right[row][column] = B[(k + row) * 32 + GROUP % 4 * 8 + column];
        barrier();
        for (u32 i = 0; i < 8; i++) sum = __builtin_fmaf(left[row][i], right[i][column], sum);
        barrier();
    }
    out[INDEX] = sum;
}

#define THROUGH_LDS(name, T, lanes)                                                                        \
    KERNEL(u32, T, lds_##name) {                                                                           \
        SHARED VECTOR(T, lanes) tile[3 * THREADS];                                                         \
        for (u32 i = 0; i < 3; i++) tile[THREAD + i * THREADS] = ((GLOBAL VECTOR(T, lanes) *)A)[THREAD + i + GROUP]; \
        barrier();                                                                                         \
        VECTOR(T, lanes) x = tile[63 - THREAD], y = tile[127 - THREAD], z = tile[(u32)B[INDEX] % 192];     \
        u32 sum = 0;                                                                                       \
        for (u32 i = 0; i < lanes; i++) sum = 31 * sum + x[i] - 3 * y[i] + 7 * z[i];                       \
        out[INDEX] = sum;                                                                                  \
    }
THROUGH_LDS(single, i8, 1)
THROUGH_LDS(single, u16, 1)
THROUGH_LDS(single, i16, 1)
THROUGH_LDS(single, u32, 1)
THROUGH_LDS(two, u32, 2)
THROUGH_LDS(three, u32, 3)
THROUGH_LDS(four, u32, 4)

EACH(u32, u16, gather_halves, BITS(u32, ((VECTOR(u16, 2)){A[b % COUNT], B[c % COUNT]} + (u16)3)))
EACH(u32, i8, gather_bytes, BITS(u32, ((VECTOR(i16, 2)){A[(u8)b], B[(u8)c]} * (i16)3)))
EACH(u64, u8, misaligned, ({ typedef u64 __attribute__((aligned(1))) loose; *(GLOBAL loose *)&A[INDEX * 7]; }))

KERNEL(u16, u32, scatter_high_halves) { out[INDEX ^ 5] = A[INDEX] + B[INDEX] >> 16; }

#define PRIVATE_ARRAY(name, T, size)                                                                       \
    BOTH(u32, u32, name, ({                                                                                \
             T array[size];                                                                                \
             for (u32 i = 0; i < size; i++) array[i] = a * i + c;                                          \
             array[b % size] = 5;                                                                          \
             array[c % size] + array[a % size];                                                            \
         }))
PRIVATE_ARRAY(indexed_registers, u32, 16)
PRIVATE_ARRAY(scratch, u32, 100)
PRIVATE_ARRAY(scratch_bytes, i8, 300)

static const u32 primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59};
BOTH(u32, u32, constant_table, primes[a % 17])

__attribute__((noinline)) static u32 mix(u32 a, u32 b) { return a * 33 ^ b; }
EACH(u32, u32, calls, mix(mix(a, b), c))

KERNEL(u32, u32, atomics) {
    SHARED u32 bins[THREADS];
    u32 a = A[INDEX], b = B[INDEX], expected = 0;
    bins[THREAD] = 0;
    barrier();
    __atomic_fetch_add(&bins[a % 16], b, __ATOMIC_RELAXED);
    __atomic_fetch_max(&bins[16 + a % 16], b, __ATOMIC_RELAXED);
    barrier();
    u32 old = __atomic_fetch_xor(&bins[THREAD], a, __ATOMIC_RELAXED);
    __atomic_compare_exchange_n(&bins[THREAD], &old, b, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    __atomic_compare_exchange_n(&out[INDEX], &expected, old + bins[THREAD], 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    barrier();
    __atomic_fetch_add(&out[GROUP * THREADS + b % THREADS], a + expected, __ATOMIC_RELAXED);
}

// On the host, the value that another lane loaded is simply loaded again.
#define FROM(lane) A[INDEX - LANE + (lane)]
#define SHUFFLE(name, gpu, host) EACH(u32, u32, name, b + EITHER(gpu, host))
#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(c, a, control, rows, banks, zero)

SHUFFLE(swizzle, __builtin_amdgcn_ds_swizzle(a, 0x1f | 8 << 10), FROM(LANE ^ 8))
SHUFFLE(pull, __builtin_amdgcn_ds_bpermute(c % 32 * 4, a), FROM(c % 32))
SHUFFLE(push, __builtin_amdgcn_ds_permute((LANE + 3) % 32 * 4, a), FROM((LANE + 29) % 32))
SHUFFLE(read_lane, __builtin_amdgcn_readlane(a, 19) - __builtin_amdgcn_readfirstlane(a), FROM(19) - FROM(0))
SHUFFLE(lane_number, __builtin_amdgcn_mbcnt_lo(0x55555555, a), (LANE + 1) / 2 + a)
SHUFFLE(other_row, __builtin_amdgcn_permlanex16(c, a, 0x89abcdef, 0x01234567, 0, 0), FROM(LANE ^ 31))
SHUFFLE(own_row, __builtin_amdgcn_permlane16(c, a, 0x89abcdef, 0x01234567, 0, 0), FROM(LANE ^ 15))
SHUFFLE(quads, DPP(0x1b, 15, 15, 1), FROM(LANE ^ 3))
SHUFFLE(octets, __builtin_amdgcn_mov_dpp8(a, 007654321), FROM(LANE / 8 * 8 + (LANE + 1) % 8))
SHUFFLE(shift_left, DPP(0x103, 15, 15, 1), LANE % 16 < 13 ? FROM(LANE + 3) : 0)
SHUFFLE(shift_right, DPP(0x112, 15, 15, 0), LANE % 16 >= 2 ? FROM(LANE - 2) : c)
SHUFFLE(rotate, DPP(0x125, 15, 15, 1), FROM(LANE / 16 * 16 + (LANE + 11) % 16))
SHUFFLE(mirrors, DPP(0x140, 15, 15, 1) - DPP(0x141, 15, 15, 1), FROM(LANE ^ 15) - FROM(LANE ^ 7))
SHUFFLE(share, DPP(0x156, 15, 15, 1), FROM(LANE / 16 * 16 + 6))
SHUFFLE(masked, DPP(0x164, 2, 5, 1), LANE >= 16 && LANE / 4 % 2 == 0 ? FROM(LANE ^ 4) : c)

// Each wave multiplies two 16x16 matrices, and keeps a different element of the result in each lane.
#ifdef __GFX12__
#define DEPTH 8
#define K(e) (e / 4 * 8 + LANE / 16 * 4 + e % 4)
#define ROW(e) (LANE / 16 * 8 + e)
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32_gfx12
#else
#define DEPTH 16
#define K(e) e
#define ROW(e) (2 * e + LANE / 16)
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32
#endif
#define LEFT(row, k) (A[INDEX / 32 * 16 + (row) * 16 + (k)] / 16)
#define RIGHT(k, column) (B[INDEX / 32 * 16 + (k) * 16 + (column)] / 16)

#ifdef __AMDGCN__
#define PRODUCT(name, Factor, Sum, sums, step, ...)                                                        \
    KERNEL(i32, i8, name) {                                                                                \
        SHARED i32 result[2][16][16];                                                                      \
        VECTOR(Factor, DEPTH) x, y;                                                                        \
        VECTOR(Sum, sums) z = 0;                                                                           \
        for (u32 e = 0; e < DEPTH; e++) x[e] = LEFT(LANE % 16, K(e)), y[e] = RIGHT(K(e), LANE % 16);       \
        for (u32 e = 0; e < 8; e++) z[e * step] = C[ROW(e) * 16 + LANE % 16];                              \
        z = __VA_ARGS__;                                                                                   \
        for (u32 e = 0; e < 8; e++) result[THREAD / 32][ROW(e)][LANE % 16] = z[e * step];                  \
        barrier();                                                                                         \
        out[INDEX] = result[THREAD / 32][(GROUP + LANE / 2) % 16][LANE % 16];                              \
    }
#else
#define PRODUCT(name, ...)                                                                                 \
    KERNEL(i32, i8, name) {                                                                                \
        u32 row = (GROUP + LANE / 2) % 16, column = LANE % 16;                                             \
        out[INDEX] = C[row * 16 + column];                                                                 \
        for (u32 k = 0; k < 16; k++) out[INDEX] += LEFT(row, k) * RIGHT(k, column);                        \
    }
#endif

#define WORDS(bytes) BITS(VECTOR(i32, DEPTH / 4), bytes)
PRODUCT(matrices, f16, f32, 8, 1, WMMA(f32_16x16x16_f16)(x, y, z))
PRODUCT(matrices_of_bytes, i8, i32, 8, 1, WMMA(i32_16x16x16_iu8)(1, WORDS(x), 1, WORDS(y), z, 0))
#ifdef __GFX12__
PRODUCT(matrices_of_halves, f16, f16, 8, 1, WMMA(f16_16x16x16_f16)(x, y, z))
#else
PRODUCT(matrices_of_halves, f16, f16, 16, 2, WMMA(f16_16x16x16_f16)(x, y, z, 0))
#endif
