#include "preload/lottery.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15
#define LOGARITHM_BITS 24
#define LN_2 0xb17217f8ULL // of 2^32
// A size of this many bits is missed once in 10^27 times.
#define CERTAIN_SIZE_BITS (INTERVAL_BITS + 6)
#define CHANCE_BITS (63 - CERTAIN_SIZE_BITS)

// SplitMix64.
static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

// Addresses differ from run to run, and cost no system call that a sandbox might forbid.
uint64_t lottery_seed(uint64_t salt)
{
    static uint64_t threads;
    uint64_t number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
    return scramble(scramble((uintptr_t)&threads + number + salt) + (uintptr_t)&number) | 1;
}

// Of two fractions of 2^64.
static uint64_t multiply(uint64_t a, uint64_t b)
{
    return (unsigned __int128)a * b >> 64;
}

// An exponential distribution: -ln(uniform) times the interval.
uint64_t lottery_draw(uint64_t *dice)
{
    // They stay odd.
    uint64_t uniform = scramble(*dice += 2 * GOLDEN_RATIO) | 1;
    uint64_t logarithm = __builtin_clzll(uniform);
    uniform <<= logarithm;
    // Each squaring gives one more bit of -log2().
    for (int bit = 0; bit < LOGARITHM_BITS; bit++) {
        uniform = multiply(uniform, uniform);
        uint64_t is_below_half = ~uniform >> 63;
        uniform <<= is_below_half;
        logarithm = 2 * logarithm + is_below_half;
    }
    return logarithm * LN_2 >> (32 + LOGARITHM_BITS - INTERVAL_BITS);
}

uint64_t lottery_weigh(uint64_t size)
{
    if (!size || size >> CERTAIN_SIZE_BITS)
        return size;
    uint64_t all_lose = UINT64_MAX, power = -(1ULL << (64 - INTERVAL_BITS));
    for (uint64_t rest = size; rest; rest /= 2, power = multiply(power, power))
        all_lose = rest & 1 ? multiply(all_lose, power) : all_lose;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): even one byte has a chance
    return (size << CHANCE_BITS) / (~all_lose >> (64 - CHANCE_BITS));
}
