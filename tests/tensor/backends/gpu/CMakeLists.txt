# These run on the device that SPOOL_DEVICE names. CTest runs them on OpenCL, and scripts/check-gpu
# on any device.
spool_test_program(gpu_tests bundles.cpp kernels.cpp queue.cpp stored_kernels.cpp training.cpp
  $<TARGET_OBJECTS:test_main>)
target_link_libraries(gpu_tests PRIVATE Boost::unit_test_framework)
spool_compile_in_units(gpu_tests)

if(NOT TARGET spool_opencl)
  return()
endif()

set(kernel_folder "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_test(NAME opencl/clean COMMAND "${CMAKE_COMMAND}" -E rm -rf "${kernel_folder}")
set_tests_properties(opencl/clean PROPERTIES FIXTURES_SETUP no_kernels)

function(spool_opencl_test name)
  add_test(NAME opencl/${name} COMMAND ${ARGN})
  # Compiling kernels makes these the longest, so they start first.
  set_tests_properties(opencl/${name} PROPERTIES COST 100 FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels
    ENVIRONMENT "SPOOL_DEVICE=opencl;SPOOL_KERNEL_CACHE=off;SPOOL_KERNEL_FOLDER=${kernel_folder}")
endfunction()

foreach(suite backends destinations)
  spool_opencl_test(${suite} spool_tests --run_test=${suite})
endforeach()
foreach(suite bundles kernels queue stored_kernels training)
  spool_opencl_test(${suite} gpu_tests --run_test=${suite})
endforeach()

if(SPOOL_MPI)
  spool_mpi_command(command 2 data_parallel)
  spool_opencl_test(mpi ${command} opencl)
  set_property(TEST opencl/mpi APPEND PROPERTY ENVIRONMENT "POCL_DEVICES=pthread pthread")
endif()

if(TARGET spool_cuda_compiler)
  spool_test_program(cubins cubins.cpp)
  target_link_libraries(cubins PRIVATE spool_cuda_compiler)
  add_test(NAME cuda/cubins COMMAND cubins "${kernel_folder}")
  set_tests_properties(cuda/cubins PROPERTIES FIXTURES_REQUIRED kernels)
endif()
