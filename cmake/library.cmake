find_package(Threads REQUIRED)
find_package(Boost REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(xsimd REQUIRED)
find_package(xtensor REQUIRED)
find_package(xtensor-blas REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
# libzip's own CMake package also demands its command-line tools.
pkg_check_modules(spool_libzip REQUIRED IMPORTED_TARGET libzip)
find_library(SPOOL_OPENBLAS openblas REQUIRED)
find_path(SPOOL_PROTOZERO protozero/pbf_writer.hpp REQUIRED)

# Headers lie beside their sources, and are included as <spool/folder/name.hpp>.
set(spool_folders tensor autograd nn optim train)
set(spool_include "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${spool_include}/spool")
foreach(entry IN LISTS spool_folders ITEMS spool.hpp)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${entry}" "${spool_include}/spool/${entry}" SYMBOLIC)
endforeach()

# The flags for all of the project's own code.
function(spool_compile_options target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
    $<$<BOOL:${SPOOL_WERROR}>:-Werror>
    "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/="
    "-fmacro-prefix-map=${spool_include}/spool/=")
endfunction()

# The flags for code that includes the kernels. Integer tensors wrap on overflow.
function(spool_kernel_options target)
  target_compile_options(${target} PRIVATE
    $<$<NOT:$<BOOL:${SPOOL_PORTABLE}>>:-march=native>
    -ffp-contract=fast -fno-math-errno -fwrapv -Wno-psabi)
  target_link_libraries(${target} PRIVATE xsimd fmt::fmt)
endfunction()

list(TRANSFORM spool_folders APPEND "/*.cpp" OUTPUT_VARIABLE spool_patterns)
file(GLOB_RECURSE spool_sources CONFIGURE_DEPENDS ${spool_patterns})
list(FILTER spool_sources EXCLUDE REGEX "/train/mpi\\.cpp$")

# A shared library can hide its own copies of xtensor's and xsimd's inline code, which depend on
# compiler flags and must never be merged with a user's.
add_library(spool SHARED ${spool_sources})
add_library(spool::spool ALIAS spool)
spool_compile_options(spool)
spool_kernel_options(spool)
target_compile_features(spool PUBLIC cxx_std_20)
target_compile_definitions(spool PRIVATE $<$<NOT:$<BOOL:${SPOOL_POOLS}>>:SPOOL_NO_POOLS>)
# Vectorising straight-line code only packs pointers together, and stalls on their stores.
target_compile_options(spool PRIVATE
  $<$<CONFIG:>:-O3 -DNDEBUG> -fno-semantic-interposition -fno-plt -ftls-model=initial-exec
  -fno-tree-slp-vectorize)
target_include_directories(spool PUBLIC
  $<BUILD_INTERFACE:${spool_include}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(spool SYSTEM PRIVATE "${SPOOL_PROTOZERO}")
target_link_libraries(spool
  PUBLIC xtensor Threads::Threads
  PRIVATE xtensor-blas "${SPOOL_OPENBLAS}" Boost::headers nlohmann_json::nlohmann_json
          ZLIB::ZLIB PkgConfig::spool_libzip)
target_link_options(spool PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/hidden_symbols.map"
  LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(spool PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  VISIBILITY_INLINES_HIDDEN ON)

if(SPOOL_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_library(spool_mpi SHARED train/mpi.cpp)
  add_library(spool::mpi ALIAS spool_mpi)
  spool_compile_options(spool_mpi)
  target_link_libraries(spool_mpi PUBLIC spool PRIVATE MPI::MPI_CXX fmt::fmt)
  get_target_property(spool_soversion spool SOVERSION)
  set_target_properties(spool_mpi PROPERTIES
    EXPORT_NAME mpi VERSION ${PROJECT_VERSION} SOVERSION ${spool_soversion} INSTALL_RPATH "$ORIGIN")
endif()
