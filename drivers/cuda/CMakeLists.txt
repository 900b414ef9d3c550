find_package(CUDAToolkit 12 QUIET)
if(TARGET CUDA::cuda_driver AND TARGET CUDA::nvrtc AND TARGET CUDA::cublas)
  # The compiler needs no GPU, so a test can link it alone.
  add_library(spool_cuda_compiler OBJECT compiler.cpp)
  spool_library_options(spool_cuda_compiler)
  target_include_directories(spool_cuda_compiler PUBLIC "${spool_include}" .)
  target_include_directories(spool_cuda_compiler SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  # Not through the targets, which would record the folder of libcuda's stub as a place to load from.
  target_link_libraries(spool_cuda_compiler PUBLIC "${CUDA_nvrtc_LIBRARY}")

  spool_add_driver(cuda driver.cpp)
  target_link_libraries(spool_cuda PRIVATE spool_cuda_compiler "${CUDA_cublas_LIBRARY}")
  target_link_options(spool_cuda PRIVATE "LINKER:--push-state,--no-as-needed,${CUDA_cuda_driver_LIBRARY},--pop-state")
  # NVRTC opens its builtins by dlopen, which DT_RPATH serves and DT_RUNPATH does not.
  target_link_options(spool_cuda PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(spool_cuda PROPERTIES
    INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}" BUILD_WITH_INSTALL_RPATH ON)
endif()
