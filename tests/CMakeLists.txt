find_package(Boost REQUIRED CONFIG COMPONENTS unit_test_framework)
find_package(CLI11 REQUIRED)

# Tests are a user's code: unoptimised, which builds fast, and without the library's -march.
function(spool_test_program target)
  add_executable(${target} ${ARGN})
  spool_compile_options(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE spool::spool fmt::fmt)
endfunction()

spool_test_program(conformance
  conformance/case.cpp conformance/main.cpp conformance/modules.cpp conformance/ops.cpp)
target_link_libraries(conformance PRIVATE nlohmann_json::nlohmann_json CLI11::CLI11)
target_precompile_headers(conformance PRIVATE conformance/case.hpp)
