include(CMakePackageConfigHelpers)

set(spool_config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/spool")
install(TARGETS spool EXPORT spool-targets)
foreach(level IN LISTS spool_levels)
  install(TARGETS spool_${level}
    LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/glibc-hwcaps/${level}" NAMELINK_SKIP)
endforeach()
if(SPOOL_MPI)
  install(TARGETS spool_mpi EXPORT spool-targets)
endif()
install(EXPORT spool-targets NAMESPACE spool:: DESTINATION "${spool_config_folder}")

# The public headers, and the few internal ones that they include.
file(GLOB headers RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
  spool.hpp python.hpp tensor/*.hpp tensor/io/*.hpp autograd/*.hpp autograd/ops/*.hpp distributions/*.hpp
  solvers/*.hpp nn/*.hpp optim/*.hpp train/*.hpp)
foreach(header IN LISTS headers ITEMS
    tensor/detail/array.hpp tensor/detail/function_ref.hpp tensor/detail/override.hpp tensor/detail/pool.hpp
    tensor/detail/running_layer.hpp tensor/detail/shared.hpp tensor/detail/xtensor_headers.hpp
    autograd/tape/closure.hpp autograd/parameters/declarations.hpp autograd/parameters/nested.hpp
    autograd/ops/detail/growing_tensor.hpp optim/detail/cell_map.hpp)
  get_filename_component(folder "${header}" DIRECTORY)
  install(FILES "${header}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spool/${folder}")
endforeach()
install(FILES tools/spool_gdb.py DESTINATION "${CMAKE_INSTALL_DATADIR}/spool")
install(FILES CHANGELOG.md LICENSE README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")

configure_package_config_file(cmake/spool-config.cmake.in spool-config.cmake
  INSTALL_DESTINATION "${spool_config_folder}")
write_basic_package_version_file(spool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/spool-config.cmake" "${PROJECT_BINARY_DIR}/spool-config-version.cmake"
  DESTINATION "${spool_config_folder}")

# A package built for one machine's instructions would crash on another.
if(SPOOL_PORTABLE)
  # gdb finds these by itself, if the library is under /usr.
  list(TRANSFORM spool_levels PREPEND glibc-hwcaps/ OUTPUT_VARIABLE spool_build_folders)
  foreach(folder IN LISTS spool_build_folders ITEMS .)
    install(FILES tools/spool_gdb.py RENAME libspool.so.${PROJECT_VERSION}-gdb.py
      DESTINATION "${CMAKE_INSTALL_DATADIR}/gdb/auto-load/usr/${CMAKE_INSTALL_LIBDIR}/${folder}")
  endforeach()

  set(CPACK_GENERATOR DEB)
  # Each driver is a package of its own, so that the library needs none of their dependencies.
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_PACKAGE_NAME libspool)
  set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME libspool-dev)
  set(CPACK_DEBIAN_OPENCL_PACKAGE_DEPENDS "libspool-dev (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "libspool-dev (= ${PROJECT_VERSION})")
  # NVIDIA's libraries seldom come from a package.
  set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
  set(CPACK_PACKAGE_CONTACT "The spool authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libxtensor-dev)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
