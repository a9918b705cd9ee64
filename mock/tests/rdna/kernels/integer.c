#include "prelude.h"

#define COMPARISONS ((a < b) | (a <= c) << 1 | (b > c) << 2 | (a >= b + 1) << 3 | (a == c) << 4 | (b != c) << 5)
#define DIVISOR (b == 0 || b == -1 ? 7 : b)

#define ANY_WIDTH(T, bits)                                                                                 \
    BOTH(T, T, arithmetic, (T)(a * b + c) - (a ^ ~c) + (b & ~a | c))                                       \
    BOTH(T, T, shifts, (T)(a << (b & bits - 1)) + (a >> (c & bits - 1)) + (b >> 3) + (c << 2))             \
    BOTH(T, T, order, MIN(a, b) + 3 * MAX(b, c) + 5 * MIN(MIN(a, c), (T)(b + 1)) + MAX(MIN(a, (T)9), c))   \
    BOTH(u32, T, compare, COMPARISONS)                                                                     \
    BOTH(T, T, divide, a / DIVISOR + 3 * (c % DIVISOR) + a / 7 + c % 100)

ANY_WIDTH(u32, 32)
ANY_WIDTH(i32, 32)
ANY_WIDTH(u64, 64)
ANY_WIDTH(i64, 64)
ANY_WIDTH(u16, 16)
ANY_WIDTH(i16, 16)
BOTH(i32, i8, widen, a * b + c)
BOTH(u8, u8, narrow, a * b + (c >> 1))

BOTH(u32, u32, three_sources, (a + b + c) ^ (a << 3 | b) ^ ((a & b) | c) * ((a ^ b) + c) + ((b + c) << 5))
BOTH(u32, u32, fields, (a >> 5 & 0x7ff) + (b >> (c & 15) & (1u << (a & 15)) - 1) + ((1u << (b & 31)) - 1 << (c & 31)))
BOTH(i32, i32, signed_fields, (a << 7 >> 20) + (i8)b * (i16)c + (a < 0 ? -a : a) + MAX(MIN(b, 1000), -70))
BOTH(u32, u32, products_of_24_bits, (a >> 8) * (b >> 8) + c ^ (u64)(a >> 8) * (c >> 8) >> 32)
BOTH(i32, i32, signed_products_of_24_bits, (a >> 8) * (b >> 8) + c ^ (i64)(a >> 8) * (c >> 8) >> 32)
BOTH(u64, u32, wide_product, (u64)a * b + ((u64)c << 31))
BOTH(i64, i32, wide_product, (i64)a * b + ((i64)c << 31))
BOTH(u32, u32, counts, __builtin_popcount(a) + 64 * __builtin_clzg(b, 32) + 4096 * __builtin_ctzg(c, 32))
BOTH(u32, u64, counts, __builtin_popcountl(a) + 128 * __builtin_clzg(b, 64) + 16384 * __builtin_ctzg(c, 64))
BOTH(u32, u32, reorder, __builtin_bitreverse32(a) + __builtin_bswap32(b) + __builtin_rotateright32(a, c))
BOTH(u32, u32, halves, (a >> 16 | b << 16) + (a & 0xffff | c & 0xffff0000) * (b & 0xff00ff | c << 8 & 0xff00))
BOTH(u32, u32, single_bits, (a >> (b & 31) & 1 ? c | 0x100 : c & ~0x4000) + (a < 1000 ? b + 30000 : b * -300))
BOTH(i64, i64, literals, (a & 0xfffffff0) + (b < -100000 ? 0x80000000 : -0x70000000) + (c ^ -1000))

#define SATURATE(T) BOTH(T, T, saturate, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c))
SATURATE(u32)
SATURATE(i32)

#define PAIRS(T, name, ...)                                                                                \
    EACH(u32, u32, name, ({                                                                                \
             VECTOR(T, 2) x = BITS(VECTOR(T, 2), a), y = BITS(VECTOR(T, 2), b), z = BITS(VECTOR(T, 2), c); \
             BITS(u32, __VA_ARGS__);                                                                       \
         }))
PAIRS(u16, packed, (x * y.yx + z.xx ^ MIN(x, z) << (y & 15)) - (MAX(y, z) >> 3) + 5)
PAIRS(i16, packed_signed, (MIN(x, y.yy) >> (z & 15)) + MAX(x, z) - 17)
PAIRS(u16, packed_saturate, __builtin_elementwise_add_sat(x, y) ^ __builtin_elementwise_sub_sat(y, z))
PAIRS(i16, packed_signed_saturate, __builtin_elementwise_add_sat(x, y) ^ __builtin_elementwise_sub_sat(y, z))

#define BYTES(shift) (i8)(a >> shift) * (u8)(b >> shift)
EACH(i32, i32, dot, EITHER(__builtin_amdgcn_sudot4(1, a, 0, b, c, 0), BYTES(0) + BYTES(8) + BYTES(16) + BYTES(24) + c))
