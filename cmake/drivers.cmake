# Each folder in drivers/ looks for its libraries and, if it finds them, calls spool_add_driver.

# A plug-in lies beside libspool, which loads it by this name. It does not link libspool, so that
# whatever needs libspool can have it built too.
function(spool_add_driver name)
  set(target spool_${name})
  add_library(${target} MODULE ${ARGN})
  spool_library_options(${target})
  target_include_directories(${target} PRIVATE "${spool_include}")
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES SUFFIX ".so.${PROJECT_VERSION}" CXX_VISIBILITY_PRESET hidden)
  spool_place_build(${target} .)
  add_dependencies(spool ${target})
  if(SPOOL_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT ${name})
  endif()
  message(STATUS "spool: building the ${name} driver")
endfunction()

if(SPOOL_DRIVERS)
  file(GLOB spool_driver_lists CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/drivers/*/CMakeLists.txt")
  foreach(list IN LISTS spool_driver_lists)
    get_filename_component(folder "${list}" DIRECTORY)
    add_subdirectory("${folder}")
  endforeach()
endif()
