# A target's own options follow those of a project that fetched spool, and so override them.

# The flags for all of the project's own code.
function(spool_compile_options target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wno-missing-field-initializers -Wno-psabi
    "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/="
    "-fmacro-prefix-map=${spool_include}/spool/=")
  if(SPOOL_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  elseif(NOT PROJECT_IS_TOP_LEVEL)
    # Another project's choice of warnings, and of which are errors, is for its own code.
    target_compile_options(${target} PRIVATE -w)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endfunction()

# The flags for code that is part of a library. Floats follow IEEE 754, and integers wrap. Only a
# call of `fma` rounds once, so that a formula has the same bits whether it is compiled or fused.
function(spool_library_options target)
  spool_compile_options(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE
    $<$<CONFIG:>:-O3 -DNDEBUG> -fvisibility=default -fexceptions -frtti
    -fno-fast-math -fno-math-errno -ffp-contract=off -fwrapv)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  # Linked with any form of fast math, a library turns denormals off in every program that loads it.
  target_link_options(${target} PRIVATE -fno-fast-math -fno-unsafe-math-optimizations -O3)
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# Compiles for the processors `arch`, as -march names them; if it is empty, for the compiler's own
# default.
function(spool_arch_options target arch)
  if(arch)
    target_compile_options(${target} PRIVATE -march=${arch})
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    # Otherwise a vector may be copied in halves, and is then slow to read back whole.
    target_compile_options(${target} PRIVATE -mprefer-vector-width=512)
  endif()
endfunction()

# The flags for code that works on vectors of `lanes` floats; for 0, as many as a register holds.
function(spool_vector_options target arch lanes)
  spool_arch_options(${target} "${arch}")
  target_compile_definitions(${target} PRIVATE SPOOL_LANES=${lanes})
  target_link_libraries(${target} PRIVATE xsimd)
endfunction()
