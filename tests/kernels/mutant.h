// The switch that mutants.cmake writes into its copy of the kernels.
#pragma once
#include <cstdlib>
#include <string>

inline const std::string chosen_mutant = getenv("HALOEX_TEST_MUTANT") ? getenv("HALOEX_TEST_MUTANT") : "";
#define MUTANT(name) (chosen_mutant == #name)
