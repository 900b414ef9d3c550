# A user's project, which scripts/check-packages builds outside the checkout.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

if(SPOOL_URL)
  set(settings "${CMAKE_CXX_FLAGS};${CMAKE_BUILD_TYPE};${CMAKE_CXX_STANDARD}")
  include(FetchContent)
  FetchContent_Declare(spool GIT_REPOSITORY "${SPOOL_URL}" GIT_TAG "${SPOOL_COMMIT}")
  FetchContent_MakeAvailable(spool)
  get_target_property(options spool::spool INTERFACE_COMPILE_OPTIONS)
  if(TARGET spool_tests OR TARGET demo OR TARGET workloads OR options
      OR NOT settings STREQUAL "${CMAKE_CXX_FLAGS};${CMAKE_BUILD_TYPE};${CMAKE_CXX_STANDARD}")
    message(FATAL_ERROR "spool added targets or changed the flags of the project that fetched it")
  endif()
else()
  find_package(spool REQUIRED)
endif()

add_executable(user user.cpp)
target_link_libraries(user PRIVATE spool::spool)

add_executable(numbers numbers.cpp)
target_link_libraries(numbers PRIVATE spool::spool)
