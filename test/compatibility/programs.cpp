// Runs the programs that were written for earlier versions.
#include <catch2/catch_test_macros.hpp>

int run_api_0_1();
int run_api_any();
int run_api_module();
int run_abi_c();

TEST_CASE("A program for version 0.1 still works", "[brief]") { CHECK(run_api_0_1() == 0); }
TEST_CASE("A program for the first any.hpp still works", "[brief]") { CHECK(run_api_any() == 0); }
TEST_CASE("A program for the first module still works", "[brief]") { CHECK(run_api_module() == 0); }

#ifdef DCNOPS_TEST_C
TEST_CASE("A binary for the first C interface still works", "[c]") { CHECK(run_abi_c() == 0); }
#endif
