// An assertion that names the seed of the schedule in which it failed.
#pragma once
#include <cstdio>
#include <cstdlib>

inline unsigned long seed;

#define CHECK(...)                                                                          \
    do {                                                                                    \
        if (__VA_ARGS__) break;                                                             \
        printf("FAILED with seed %lu, in line %d: %s\n", seed, __LINE__, #__VA_ARGS__);     \
        exit(1);                                                                            \
    } while (false)
