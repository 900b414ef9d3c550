function(spool_benchmark target)
  add_executable(${target} ${ARGN})
  spool_compile_options(${target})
  target_link_libraries(${target} PRIVATE spool::spool fmt::fmt)
endfunction()

add_library(benchmark_models OBJECT models.cpp)
spool_compile_options(benchmark_models)
target_link_libraries(benchmark_models PRIVATE spool::spool)

spool_benchmark(workloads workloads.cpp large_models.cpp transforms.cpp composed.cpp
  $<TARGET_OBJECTS:benchmark_models>)
spool_benchmark(costs costs.cpp measuring.cpp patterns.cpp $<TARGET_OBJECTS:benchmark_models>)
string(JOIN "' '" compile_example "${CMAKE_CXX_COMPILER}" -std=c++20 -O2 "-I${spool_include}"
  "${PROJECT_SOURCE_DIR}/examples/02_custom_cell.cpp" $<TARGET_FILE:spool>
  -o "${CMAKE_CURRENT_BINARY_DIR}/compiled_example")
target_compile_definitions(costs PRIVATE "SPOOL_COMPILE_EXAMPLE=\"'${compile_example}'\"")

spool_benchmark(forward_mode forward_mode.cpp measuring.cpp)
spool_benchmark(short_rows short_rows.cpp)
spool_benchmark(batching batching.cpp)

spool_benchmark(time_ops ops/main.cpp ops/inputs.cpp ops/ops.cpp ops/modules.cpp ops/equations.cpp
  ../tests/public_names.cpp)
# The time goes into the library, and the tables of cases are slow to optimise.
target_compile_options(time_ops PRIVATE -Og)
target_compile_definitions(time_ops PRIVATE "SPOOL_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
target_link_libraries(time_ops PRIVATE nlohmann_json::nlohmann_json)
add_test(NAME each_public_name_is_timed COMMAND time_ops)

spool_benchmark(loading loading.cpp)
target_compile_options(loading PRIVATE -O0)
target_link_libraries(loading PRIVATE nlohmann_json::nlohmann_json)

spool_benchmark(loops loops.cpp)
spool_library_options(loops)
# xtensor's use of AVX-512 does not compile without optimisation.
target_compile_options(loops PRIVATE -O3)
spool_vector_options(loops "${spool_arch}" ${SPOOL_LANES})

if(SPOOL_MPI)
  spool_benchmark(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE spool::mpi)
endif()
