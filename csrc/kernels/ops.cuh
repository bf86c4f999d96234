// The operations, bit for bit as in src/core/element.rs.
#pragma once
#include "sync.cuh"

enum Op : u32 { ADD = 1, MUL = 2, MIN = 3, MAX = 4, COPY = 5 };

template <class To, class From> __device__ inline To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// Arrays are read and written as unsigned words, so that a copy changes no bit.
template <class Signed, class Word> struct Integer {
    typedef Word Bits;

    __device__ static Bits fold(Bits a, Bits b, u32 op) {
        switch (op) {
        case ADD: return a + b;
        case MUL: return a * b;
        case MIN: return Signed(a) < Signed(b) ? a : b;
        case MAX: return Signed(a) < Signed(b) ? b : a;
        default: return b;
        }
    }
};

template <class Real, class Word, Word INFINITE, Word QUIET_NAN> struct Float {
    typedef Word Bits;
    static constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);

    __device__ static bool is_nan(Bits a) { return (a & ~SIGN) > INFINITE; }
    // Grows with the value, and puts -0 below +0.
    __device__ static Bits order(Bits a) { return a & SIGN ? ~a : a | SIGN; }

    __device__ static Bits fold(Bits a, Bits b, u32 op) {
        if (op == COPY) return b;
        if (op == MIN || op == MAX) {
            if (is_nan(a) || is_nan(b)) return QUIET_NAN;
            return (order(a) < order(b)) == (op == MIN) ? a : b;
        }
        const Real x = same_bits<Real>(a), y = same_bits<Real>(b);
        const Bits result = same_bits<Bits>(op == ADD ? x + y : x * y);
        return is_nan(result) ? QUIET_NAN : result;
    }
};

typedef Float<float, u32, 0x7f800000u, 0x7fc00000u> F32;
typedef Float<double, u64, 0x7ff0000000000000ull, 0x7ff8000000000000ull> F64;
typedef Integer<i32, u32> I32;
typedef Integer<i64, u64> I64;

// The entries of one component, which are a fixed step apart.
template <class Bits> struct Strand {
    char *start;
    i64 step_bytes;

    __device__ Bits &operator[](u32 position) const { return *reinterpret_cast<Bits *>(start + position * step_bytes); }
};

// The components of the caller's array (`Arrays` in src/core/field.rs).
struct Arrays {
    i64 stride_bytes, step_bytes;
    u32 components;
    u32 separate;
    char *starts[16];

    template <class Bits> __device__ Strand<Bits> component(u32 index) const {
        return {separate ? starts[index] : starts[0] + index * stride_bytes, step_bytes};
    }
};
