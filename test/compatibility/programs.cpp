// Runs the programs that were written for earlier versions.
#include <catch2/catch_test_macros.hpp>

int run_api_0_1();

TEST_CASE("A program for version 0.1 still works", "[brief]") { CHECK(run_api_0_1() == 0); }
