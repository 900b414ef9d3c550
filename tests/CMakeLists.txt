spool_find_package(Boost 1.74 CONFIG COMPONENTS unit_test_framework)
spool_find_package(CLI11 2.1)

include_directories(.)

# Tests are a user's code: unoptimised, which builds fast, and without the library's -march.
function(spool_test_program target)
  add_executable(${target} ${ARGN})
  spool_compile_options(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE spool::spool fmt::fmt)
endfunction()

function(spool_reference_test name)
  add_test(NAME reference/${name} COMMAND ${ARGN})
  set_tests_properties(reference/${name} PROPERTIES ENVIRONMENT SPOOL_DEVICE=reference)
endfunction()

function(spool_fused_test name)
  add_test(NAME fused/${name} COMMAND ${ARGN})
  set_tests_properties(fused/${name} PROPERTIES ENVIRONMENT SPOOL_FUSION=always)
endfunction()

add_library(test_main OBJECT main.cpp)
spool_compile_options(test_main)
target_compile_options(test_main PRIVATE -O0)
target_link_libraries(test_main PRIVATE spool::spool Boost::unit_test_framework)

# Each file is one suite, and one CTest test.
file(GLOB suites RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
  tensor/*.cpp tensor/backends/*.cpp tensor/io/*.cpp autograd/*.cpp autograd/ops/*.cpp
  distributions/*.cpp solvers/*.cpp nn/*.cpp optim/*.cpp train/*.cpp)
# These need programs of their own.
list(FILTER suites EXCLUDE REGEX "/(blas_threads|data_parallel|memory_limit|xtensor_views).cpp")
spool_test_program(spool_tests op_table.cpp public_names.cpp ${suites} $<TARGET_OBJECTS:test_main>)
target_compile_definitions(spool_tests PRIVATE "SPOOL_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
target_link_libraries(spool_tests PRIVATE
  Boost::unit_test_framework Eigen3::Eigen ZLIB::ZLIB nlohmann_json::nlohmann_json)
spool_compile_in_units(spool_tests)
foreach(file IN LISTS suites)
  file(STRINGS ${file} opening REGEX "_TEST_SUITE\\([a-z]")
  string(REGEX REPLACE ".*\\(([a-z0-9_]+).*" "\\1" suite "${opening}")
  add_test(NAME ${suite} COMMAND spool_tests --run_test=${suite})
  if(NOT suite STREQUAL fusion)
    spool_fused_test(${suite} spool_tests --run_test=${suite})
  endif()
  if(NOT opening MATCHES OnCpu)
    spool_reference_test(${suite} spool_tests --run_test=${suite})
  endif()
endforeach()
# For ThreadSanitizer, which then need not compile the other suites.
spool_test_program(thread_tests autograd/threads.cpp train/loader.cpp $<TARGET_OBJECTS:test_main>)
target_link_libraries(thread_tests PRIVATE Boost::unit_test_framework)
set_target_properties(thread_tests PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
# Their tests look for the lines that called an op.
set_source_files_properties(autograd/crosscheck.cpp tensor/error.cpp PROPERTIES COMPILE_OPTIONS -g1)

# Debian keeps each of its three builds of OpenBLAS in a folder of its own. One uses g++'s OpenMP.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  spool_test_program(blas_threads tensor/blas_threads.cpp)
  target_link_libraries(blas_threads PRIVATE OpenMP::OpenMP_CXX "${SPOOL_OPENBLAS}")
  foreach(build serial pthread openmp)
    set(folder "${spool_openblas_folder}/openblas-${build}")
    if(EXISTS "${folder}")
      add_test(NAME blas_threads/${build} COMMAND blas_threads)
      set_tests_properties(blas_threads/${build} PROPERTIES
        ENVIRONMENT "LD_LIBRARY_PATH=${folder}" PASS_REGULAR_EXPRESSION "${build}: as it was")
    endif()
  endforeach()
endif()

# It changes xtensor's types, so it cannot share a program with the other tests.
spool_test_program(xtensor_views tensor/xtensor_views.cpp $<TARGET_OBJECTS:test_main>)
target_compile_definitions(xtensor_views PRIVATE XTENSOR_DEFAULT_LAYOUT=xt::layout_type::column_major)
target_link_libraries(xtensor_views PRIVATE Boost::unit_test_framework xtensor-blas "${SPOOL_OPENBLAS}")
add_test(NAME xtensor_views COMMAND xtensor_views)

# The sanitizers need all the address space, and their runtime in the main program.
if(SPOOL_POOLS)
  spool_test_program(memory_limit tensor/memory_limit.cpp $<TARGET_OBJECTS:test_main>)
  target_link_libraries(memory_limit PRIVATE Boost::unit_test_framework)
  add_test(NAME memory_limit COMMAND memory_limit)
  set_tests_properties(memory_limit PROPERTIES TIMEOUT 120 ENVIRONMENT OPENBLAS_NUM_THREADS=1)

  add_library(no_executable_memory MODULE tools/no_executable_memory.cpp)
  spool_compile_options(no_executable_memory)
  add_test(NAME fusion/without_generated_code COMMAND spool_tests --run_test=fusion)
  set_tests_properties(fusion/without_generated_code PROPERTIES
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:no_executable_memory>")

  # The host does not link spool, which so comes in by dlopen, as under a Python extension.
  add_library(extension MODULE package/extension.cpp)
  spool_compile_options(extension)
  target_link_libraries(extension PRIVATE spool::spool)
  add_executable(extension_host package/extension_host.cpp)
  spool_compile_options(extension_host)
  target_link_libraries(extension_host PRIVATE ${CMAKE_DL_LIBS})
  foreach(module earlier_module later_module)
    add_library(${module} MODULE package/mistaken_module.cpp)
    spool_compile_options(${module})
    target_compile_options(${module} PRIVATE -O0 -g1)
    target_link_libraries(${module} PRIVATE spool::spool)
  endforeach()
  add_test(NAME extension COMMAND extension_host $<TARGET_FILE:extension>
    $<TARGET_FILE:earlier_module> $<TARGET_FILE:later_module>)
endif()

if(SPOOL_MPI)
  spool_test_program(data_parallel train/data_parallel.cpp)
  target_link_libraries(data_parallel PRIVATE spool::mpi MPI::MPI_CXX)
  function(spool_mpi_command result ranks target)
    # Shared memory and loopback only.
    set(${result} ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe
      --allow-run-as-root --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo
      --mca btl_vader_single_copy_mechanism none --mca plm isolated
      $<TARGET_FILE:${target}> PARENT_SCOPE)
  endfunction()
  function(spool_mpi_test name ranks)
    spool_mpi_command(command ${ranks} data_parallel)
    add_test(NAME mpi/${name} COMMAND ${command} ${ARGN})
    set_tests_properties(mpi/${name} PROPERTIES TIMEOUT 60)
  endfunction()
  spool_mpi_test(two_ranks 2)
  spool_mpi_test(three_ranks 3)
  spool_mpi_test(on_the_reference 2)
  set_tests_properties(mpi/on_the_reference PROPERTIES ENVIRONMENT SPOOL_DEVICE=reference)
  spool_mpi_test(started_by_the_program 2 start)
  spool_mpi_test(a_rank_throws 2 throw)
  spool_mpi_test(a_rank_leaves 2 leave)
  set_tests_properties(mpi/a_rank_throws PROPERTIES PASS_REGULAR_EXPRESSION "rank 1: planted failure")
  set_tests_properties(mpi/a_rank_leaves PROPERTIES PASS_REGULAR_EXPRESSION "out of step")
endif()

if(SPOOL_EXAMPLES)
  # A failed check prints its report under each test framework.
  spool_test_program(with_boost_test frameworks/boost_test.cpp)
  target_link_libraries(with_boost_test PRIVATE Boost::unit_test_framework)
  add_test(NAME frameworks/boost_test COMMAND with_boost_test)
  set_tests_properties(frameworks/boost_test PROPERTIES PASS_REGULAR_EXPRESSION "kink in relu")
  find_package(GTest 1.12 REQUIRED)
  spool_test_program(with_googletest frameworks/googletest.cpp)
  target_link_libraries(with_googletest PRIVATE GTest::gtest_main)
  add_test(NAME frameworks/googletest COMMAND with_googletest)

  include(manual.cmake)
endif()

function(spool_mistake name message)
  string(TOUPPER ${name} switch)
  add_test(NAME mistakes/${name} COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only
    -D${switch} "-I${spool_include}" "${CMAKE_CURRENT_SOURCE_DIR}/mistakes.cpp")
  set_tests_properties(mistakes/${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}" ${ARGN})
endfunction()
spool_mistake(mutable_visit "visit must be const")
spool_mistake(mutable_call "operator.. must be const")
spool_mistake(tensor_field "Make a Tensor a Parameter")
spool_mistake(span_input "const or in a span")
spool_mistake(opaque_result "cannot find the tensors")
spool_mistake(number_in_example "must be all tensors")
spool_mistake(element_assigned "with_slice")
spool_mistake(element_added_to "with_slice")
spool_mistake(parameter_assigned "w.assign")
spool_mistake(parameter_stepped "w.assign")
foreach(caller gradcheck crosscheck vmap vjp per_example checkpoint)
  spool_mistake(uncallable_in_${caller} "cannot be called with those inputs"
    FAIL_REGULAR_EXPRESSION "error:.*error:")
endforeach()
spool_mistake(no_result "must return its result" FAIL_REGULAR_EXPRESSION "error:.*error:")

find_program(SPOOL_GDB gdb)
if(SPOOL_GDB AND SPOOL_POOLS AND NOT CMAKE_CROSSCOMPILING)
  spool_test_program(debugged tools/debugged.cpp)
  target_compile_options(debugged PRIVATE -g)
  add_test(NAME gdb COMMAND "${SPOOL_GDB}" -nx -batch -x "${PROJECT_SOURCE_DIR}/tools/spool_gdb.py"
    -x "${CMAKE_CURRENT_SOURCE_DIR}/tools/in_gdb.py" $<TARGET_FILE:debugged>)
  set_tests_properties(gdb PROPERTIES PASS_REGULAR_EXPRESSION "all as expected")
endif()

spool_test_program(exchange pytorch/exchange.cpp)
spool_test_program(pretrained_results pytorch/pretrained.cpp)
target_link_libraries(pretrained_results PRIVATE nlohmann_json::nlohmann_json)
spool_test_program(package_user package/user.cpp)
spool_test_program(package_numbers package/numbers.cpp)

spool_test_program(conformance
  conformance/case.cpp conformance/main.cpp conformance/modules.cpp conformance/ops.cpp
  conformance/research.cpp conformance/equations.cpp)
target_link_libraries(conformance PRIVATE nlohmann_json::nlohmann_json CLI11::CLI11)
spool_compile_in_units(conformance)
set(recorded_values "${CMAKE_CURRENT_SOURCE_DIR}/data/values")
add_test(NAME values COMMAND conformance "${recorded_values}")
spool_reference_test(values conformance "${recorded_values}")
spool_fused_test(values conformance "${recorded_values}")

add_subdirectory(python)
add_subdirectory(tensor/kernels kernels)
add_subdirectory(tensor/backends/gpu gpu)

option(SPOOL_FUZZERS "Link the fuzz targets with libFuzzer" OFF)
spool_test_program(fuzz_seeds fuzz/seeds.cpp)
target_compile_definitions(fuzz_seeds PRIVATE "SPOOL_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
if(SPOOL_FUZZERS)
  add_custom_target(fuzzers DEPENDS fuzz_seeds)
  foreach(parser npy safetensors idx sparse torch csv image einsum config)
    spool_test_program(fuzz_${parser} fuzz/targets.cpp)
    target_compile_definitions(fuzz_${parser} PRIVATE SPOOL_FUZZ_TARGET=fuzz_${parser})
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${parser})
  endforeach()
else()
  # Compiled all the same, so that it keeps up with the library.
  add_library(fuzz_targets OBJECT fuzz/targets.cpp)
  spool_compile_options(fuzz_targets)
  target_compile_definitions(fuzz_targets PRIVATE SPOOL_FUZZ_TARGET=fuzz_npy)
  target_link_libraries(fuzz_targets PRIVATE spool::spool)
endif()
