# These tests include the kernels' headers, so they are compiled as a build of the library is.
function(spool_kernel_tests target library arch lanes)
  add_executable(${target} lanes.cpp products.cpp $<TARGET_OBJECTS:test_main>)
  spool_library_options(${target})
  spool_vector_options(${target} "${arch}" ${lanes})
  target_link_libraries(${target} PRIVATE ${library} Boost::unit_test_framework)
endfunction()

spool_kernel_tests(kernel_tests spool "${spool_arch}" ${SPOOL_LANES})
add_test(NAME lanes COMMAND kernel_tests --run_test=lanes)
add_test(NAME products COMMAND kernel_tests --run_test=products)

option(SPOOL_TEST_WIDTHS "Also build and test the library at 4, 8 and 16 floats a vector" OFF)
if(NOT SPOOL_TEST_WIDTHS)
  return()
endif()

# A test on the build with vectors of `lanes` floats, which it must report that it has loaded.
function(spool_test_build name lanes)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(others 4 8 16)
  list(REMOVE_ITEM others ${lanes})
  list(JOIN others "|" others)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:spool_${lanes}>"
    FAIL_REGULAR_EXPRESSION ", (${others}) floats")
endfunction()

# On x86-64, the main build usually has one of the two wider widths already.
set(widths 4 8 16)
if(SPOOL_LANES EQUAL 0)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -march=${spool_arch} -dM -E -x c++ /dev/null
    OUTPUT_VARIABLE macros ERROR_QUIET)
  if(macros MATCHES "__AVX512F__")
    set(own_width 16)
  elseif(macros MATCHES "__AVX2__")
    set(own_width 8)
  endif()
endif()
if(own_width)
  list(REMOVE_ITEM widths ${own_width})
  add_library(spool_${own_width} ALIAS spool)
  spool_test_build(${own_width}_lanes/main_build ${own_width} kernel_tests --run_test=lanes)
endif()

# Those whose results depend on the width. The others test the tape, files and the like.
string(JOIN "," kernel_suites accuracy attention backends corner_cases extremes hard_inputs images
  fusion kernels narrow_floats op_gradients op_values optimizers research_ops samples tensors)

foreach(lanes IN LISTS widths)
  # The narrowest is also the architecture's baseline, which on x86-64 has no fused multiply-add.
  set(arch "${spool_arch}")
  if(lanes EQUAL 4)
    set(arch ${spool_baseline})
  endif()
  spool_add_build(spool_${lanes} "${arch}" ${lanes})
  spool_place_build(spool_${lanes} lanes/${lanes})
  spool_kernel_tests(kernel_tests_${lanes} spool_${lanes} "${arch}" ${lanes})
  spool_test_build(${lanes}_lanes/kernels ${lanes} kernel_tests_${lanes})
  spool_test_build(${lanes}_lanes/suites ${lanes} spool_tests --run_test=${kernel_suites})
  spool_test_build(${lanes}_lanes/values ${lanes} conformance "${recorded_values}")
endforeach()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  # Only compiled, so that any machine notices a mistake in AVX-512's intrinsics, all of which these
  # two files use. Without optimisation, many of those are stricter macros.
  foreach(level O0 O3)
    add_library(avx512_${level} OBJECT lanes.cpp
      "${PROJECT_SOURCE_DIR}/tensor/kernels/products/narrow_product.cpp")
    spool_library_options(avx512_${level})
    spool_vector_options(avx512_${level} x86-64-v4 0)
    target_compile_options(avx512_${level} PRIVATE -${level})
    target_link_libraries(avx512_${level} PRIVATE spool Boost::unit_test_framework)
  endforeach()
endif()
