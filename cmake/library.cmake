# Headers lie beside their sources, and are included as <spool/folder/name.hpp>.
set(spool_folders tensor autograd distributions solvers nn optim train)
set(spool_include "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${spool_include}/spool")
foreach(entry IN LISTS spool_folders ITEMS spool.hpp python.hpp)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${entry}" "${spool_include}/spool/${entry}" SYMBOLIC)
endforeach()

list(TRANSFORM spool_folders APPEND "/*.cpp" OUTPUT_VARIABLE spool_patterns)
file(GLOB_RECURSE spool_shared_sources CONFIGURE_DEPENDS ${spool_patterns})
# The sources that loop over elements are compiled for each instruction set, and the rest once.
file(GLOB spool_vector_sources CONFIGURE_DEPENDS
  tensor/kernels/*.cpp tensor/kernels/*/*.cpp tensor/build_info.cpp
  tensor/primitives/arithmetic.cpp tensor/primitives/sampling.cpp optim/optimizers.cpp
  autograd/ops/activations.cpp autograd/ops/arithmetic.cpp autograd/ops/batch_norm.cpp
  autograd/ops/gamma.cpp autograd/ops/linalg.cpp autograd/ops/logic.cpp autograd/ops/pointwise.cpp
  autograd/ops/reductions.cpp autograd/ops/special.cpp)
list(FILTER spool_vector_sources EXCLUDE REGEX "/tensor/kernels/(fused/|sparse/factors)")
list(APPEND spool_vector_sources "${PROJECT_SOURCE_DIR}/tensor/kernels/fused/rows.cpp")
list(REMOVE_ITEM spool_shared_sources ${spool_vector_sources} "${PROJECT_SOURCE_DIR}/train/mpi.cpp")

function(spool_source_options target)
  spool_library_options(${target})
  spool_compile_in_units(${target})
  target_compile_definitions(${target} PRIVATE
    SPOOL_BUILDING_LIBRARY "SPOOL_VERSION=\"${PROJECT_VERSION}\""
    $<$<NOT:$<BOOL:${SPOOL_POOLS}>>:SPOOL_NO_POOLS>)
  # Vectorising straight-line code only packs pointers together, and stalls on their stores.
  target_compile_options(${target} PRIVATE
    -fno-semantic-interposition -fno-plt -ftls-model=initial-exec -fno-tree-slp-vectorize)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${spool_include}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_include_directories(${target} SYSTEM PRIVATE
    "${SPOOL_KISSFFT}" "${SPOOL_PROTOZERO}" ${SPOOL_XBYAK} "${spool_backtrace_include}")
  target_link_libraries(${target}
    PUBLIC xtensor Threads::Threads
    PRIVATE xtensor-blas "${SPOOL_OPENBLAS}" Boost::headers Eigen3::Eigen nlohmann_json::nlohmann_json
            ZLIB::ZLIB PkgConfig::spool_codecs "${SPOOL_LIBCSV}" "${SPOOL_BACKTRACE}" ${CMAKE_DL_LIBS})
endfunction()

# One build of libspool. All have the same name and interface, so any can be loaded for another.
# A shared library can hide its own copies of xtensor's and xsimd's inline code, which depend on
# compiler flags and must never be merged with a user's.
function(spool_add_build target arch lanes)
  add_library(${target} SHARED ${spool_vector_sources} $<TARGET_OBJECTS:spool_shared_objects>)
  spool_source_options(${target})
  spool_vector_options(${target} "${arch}" ${lanes})
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/hidden_symbols.map"
    LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME spool
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

# Puts a further build in a folder beside the main one, wherever a parent project has sent that.
function(spool_place_build target folder)
  set(path "$<TARGET_FILE_DIR:spool>/${folder}")
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${path}")
  foreach(config IN LISTS CMAKE_CONFIGURATION_TYPES CMAKE_BUILD_TYPE)
    string(TOUPPER "${config}" config)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY_${config} "${path}")
  endforeach()
endfunction()

if(NOT SPOOL_LANES MATCHES "^(0|4|8|16)$")
  message(FATAL_ERROR "SPOOL_LANES is '${SPOOL_LANES}', but must be 4, 8, 16, or 0 for the processor's own")
endif()
set(spool_baseline armv8-a)
set(spool_levels "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(spool_baseline x86-64)
  if(SPOOL_PORTABLE)
    set(spool_levels x86-64-v3 x86-64-v4)
  endif()
endif()
set(spool_arch "${SPOOL_ARCH}")
if(SPOOL_PORTABLE)
  set(spool_arch ${spool_baseline})
endif()

add_library(spool_shared_objects OBJECT ${spool_shared_sources})
spool_source_options(spool_shared_objects)
spool_arch_options(spool_shared_objects "${spool_arch}")

spool_add_build(spool "${spool_arch}" ${SPOOL_LANES})
add_library(spool::spool ALIAS spool)

# Wherever glibc's loader looks for a library, it first tries these folders, if the CPU is fit.
foreach(level IN LISTS spool_levels)
  spool_add_build(spool_${level} ${level} ${SPOOL_LANES})
  spool_place_build(spool_${level} glibc-hwcaps/${level})
  add_dependencies(spool spool_${level})
endforeach()

if(SPOOL_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.1 REQUIRED COMPONENTS CXX)
  add_library(spool_mpi SHARED train/mpi.cpp)
  add_library(spool::mpi ALIAS spool_mpi)
  spool_library_options(spool_mpi)
  target_link_libraries(spool_mpi PUBLIC spool PRIVATE MPI::MPI_CXX)
  get_target_property(spool_soversion spool SOVERSION)
  set_target_properties(spool_mpi PROPERTIES
    EXPORT_NAME mpi VERSION ${PROJECT_VERSION} SOVERSION ${spool_soversion} INSTALL_RPATH "$ORIGIN")
endif()
