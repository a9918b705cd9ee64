// Kernels with "near" in their names use instructions that are not correctly rounded.

#include "prelude.h"

#define FMA __builtin_elementwise_fma
#define ABS __builtin_elementwise_abs
// Leaves out what C does not define: the sign of min(0, -0), and conversions out of range.
#define PLUS_ZERO(T, value) ((value) + (T)0)
#define WITHIN(low, high) (a > low && a < high ? a : 1)

#define ANY_WIDTH(T)                                                                                       \
    BOTH(T, T, arithmetic, (T)((T)(a * b) - c) + (T)((T)3.25 - ABS(a)) * -ABS(b))                          \
    BOTH(T, T, constants, (T)(a * (T)0.5) + (T)(b * (T)-4.0) + (T)1000)                                    \
    BOTH(T, T, order, PLUS_ZERO(T, MIN(a, b)) - PLUS_ZERO(T, MAX(MAX(a, b), c)))                           \
    BOTH(T, T, clamp, PLUS_ZERO(T, MIN(MAX((T)(a * b), (T)0), (T)1)) + MIN(MAX(c, (T)-2), (T)6))           \
    BOTH(T, T, divide, a / b)                                                                              \
    BOTH(T, T, select, a < b ? -c : ABS(a))                                                                \
    BOTH(T, T, floor, __builtin_elementwise_floor(a) - __builtin_elementwise_ceil(b))                      \
    BOTH(T, T, round, __builtin_elementwise_trunc(a) - __builtin_elementwise_roundeven(b))                 \
    BOTH(u32, T, compare,                                                                                  \
         (a < b) | (a <= c) << 1 | !(b > c) << 2 | !(a >= -b) << 3 | (a == c) << 4 | (b != c) << 5 |       \
             __builtin_isunordered(a, b) << 6 | __builtin_islessgreater(a, c) << 7)                        \
    BOTH(u32, T, classify,                                                                                 \
         __builtin_isfpclass(a, 0x0a4) | __builtin_isfpclass(b, 0x153) << 1 | __builtin_isfpclass(c, 0x218) << 2) \
    BOTH(i32, T, convert, WITHIN(-2e9, 2e9))                                                               \
    BOTH(u32, T, convert, WITHIN(0, 4e9))                                                                  \
    BOTH(i64, T, convert, WITHIN(-9e18, 9e18))                                                             \
    BOTH(T, i32, convert, a)                                                                               \
    BOTH(T, u32, convert, a)                                                                               \
    BOTH(T, i16, convert, a)                                                                               \
    BOTH(T, u8, convert, a)

ANY_WIDTH(f16)
ANY_WIDTH(f32)
ANY_WIDTH(f64)

BOTH(f32, i64, convert, a)
BOTH(f64, u64, convert, a)
BOTH(f32, f64, convert, a)
BOTH(f64, f32, convert, a)
BOTH(f16, f32, convert, a)
BOTH(f32, f16, convert, a)
BOTH(f32, u32, bytes, (f32)(a >> 8 & 255) - (f32)(b >> 16 & 255) * (f32)(c >> 24))
BOTH(f32, f32, fused, FMA(FMA(a, 3.7f, b), FMA(b, c, 0.3f), FMA(-a, b, c)))
BOTH(f64, f64, fused, FMA(a, -b, c))
BOTH(f32, f32, root, __builtin_sqrtf(a))
BOTH(f64, f64, root, __builtin_sqrt(a))
BOTH(f32, f32, scale, __builtin_ldexpf(a, BITS(i32, b) % 300))
BOTH(f32, f32, split, ({ i32 exponent; f32 mantissa = __builtin_frexpf(WITHIN(-1e38, 1e38), &exponent); mantissa + exponent; }))
BOTH(f32, f32, exp2_near, __builtin_exp2f(WITHIN(-120, 200)))
BOTH(f32, f32, exp_near, __builtin_expf(WITHIN(-80, 200)))
BOTH(f32, f32, log_near, __builtin_logf(a))
EACH(f32, f32, sine_near, 2 + __builtin_sinf(WITHIN(-4, 4)) * __builtin_cosf(WITHIN(-3, 3)))
BOTH(f16, f16, functions_near, EITHER(__builtin_sqrtf16(ABS(a)), (f16)__builtin_sqrtf(ABS(a))))

// The product of two halves is exact in a double, so this rounds as a fused operation does.
#define HALF_FMA(a, b, c) EITHER(FMA(a, b, c), (f16)((f64)(a) * (f64)(b) + (f64)(c)))
BOTH(f16, f16, fused, HALF_FMA(a, -b, c))
EACH(f32, f16, mixed, FMA((f32)a, -(f32)b, (f32)c * 3))
EACH(f16, f16, mixed, FMA((f32)a, (f32)ABS(b), 0.3f))

typedef VECTOR(f16, 2) pair;
// NaNs have many encodings, and the two results of a pair cannot be told apart from bits.
#define PAIRS(name, ...)                                                                                   \
    KERNEL(f16, f16, name) {                                                                               \
        if (THREAD % 2) return;                                                                            \
        pair x = *(GLOBAL pair *)&A[INDEX], y = *(GLOBAL pair *)&B[INDEX], z = *(GLOBAL pair *)&C[INDEX];  \
        *(GLOBAL pair *)&out[INDEX] = (__VA_ARGS__);                                                       \
    }
PAIRS(packed, (pair)(x * y.yx) - z.xx + (f16)2)
PAIRS(packed_order, MIN(x, -y) + (f16)0 + MAX(y.yy, z))
PAIRS(packed_fused, EITHER(FMA(x, y.yx, -z), ((pair){HALF_FMA(x.x, y.y, -z.x), HALF_FMA(x.y, y.x, -z.y)})))
PAIRS(packed_mixed, (pair){FMA((f32)x.y, (f32)y.x, (f32)z.y), FMA((f32)x.x, (f32)y.y, 1.0f)})
PAIRS(packed_divide, x / y)

// Small whole numbers, so that the order of the sums does not matter.
#define SMALL(word) ((pair){(i32)word % 32, (i32)word / 32 % 32})
EACH(f32, u32, dot, ({
         pair x = SMALL(a), y = -SMALL(b);
         EITHER(__builtin_amdgcn_fdot2(x, y, c % 64, 0), (f32)x.x * y.x + (f32)x.y * y.y + c % 64);
     }))
