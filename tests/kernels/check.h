// An assertion that names the seed of the schedule in which it failed.
#pragma once
#include <cstdio>
#include <cstdlib>

inline unsigned long seed;
inline char about[80]; // what the seed stands for

#define CHECK(...)                                                                                   \
    do {                                                                                             \
        if (__VA_ARGS__) break;                                                                      \
        printf("FAILED with seed %lu%s, in line %d: %s\n", seed, about, __LINE__, #__VA_ARGS__);     \
        exit(1);                                                                                     \
    } while (false)
