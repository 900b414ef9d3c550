function(spool_benchmark target)
  add_executable(${target} ${ARGN})
  spool_compile_options(${target})
  target_link_libraries(${target} PRIVATE spool::spool fmt::fmt)
endfunction()

spool_benchmark(workloads workloads.cpp models.cpp)
