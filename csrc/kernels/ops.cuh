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
    // This key grows with the value, and puts -0 below +0.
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

constexpr u32 MAX_SEPARATE_ARRAYS = 64;
enum Starts : u32 { STRIDED, IN_ARGUMENTS, IN_LIST };

// The components of the caller's array (`Arrays` in src/engine/addresses.rs).
struct Arrays {
    i64 stride_bytes, step_bytes;
    char **list;
    u32 components, kind, field_shift;
    u32 is_split; // If it is 1, components 2 c and 2 c + 1 are the real and the imaginary part of the array's component c.
    char *starts[16];

    __device__ char *start(u32 index) const {
        return kind == STRIDED ? starts[0] + index * stride_bytes : kind == IN_LIST ? list[index] : starts[index];
    }

    template <class Bits> __device__ Strand<Bits> component(u32 index) const {
        return {start(index >> is_split) + (index & is_split) * sizeof(Bits), step_bytes};
    }
};

// A plan's component, which for a grid of several fields is all of them: the upper bits of a position choose the field.
template <class Bits> struct Entries {
    Strand<Bits> strand;
    const Arrays &u;
    u32 index; // This is 1 for the imaginary parts of complex fields.

    __device__ Bits &operator[](u32 position) const {
        if (u.field_shift == 0) return strand[position];
        const u32 field = position >> u.field_shift;
        char *start = u.kind == IN_LIST ? u.list[field] : u.starts[field];
        // A field that is left out reads and writes one spare word.
        if (start == nullptr) return *reinterpret_cast<Bits *>(u.list + MAX_SEPARATE_ARRAYS);
        return Strand<Bits>{start + index * sizeof(Bits), u.step_bytes}[position - (field << u.field_shift)];
    }
};

// `ListArguments` in src/engine/addresses.rs.
struct List {
    char **list;
    char *starts[MAX_SEPARATE_ARRAYS];
};

__device__ inline void write_list(const List &args) {
    for (u32 index = threadIdx.x; index < MAX_SEPARATE_ARRAYS; index += blockDim.x) args.list[index] = args.starts[index];
}
