spool_find_package(CLI11 2.1)

# Each numbered example checks its own result, so each is also a test.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  spool_compile_options(${name})
  # The time goes into the library, so more optimisation here would only slow the build.
  target_compile_options(${name} PRIVATE -Og)
  target_compile_definitions(${name} PRIVATE "SPOOL_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
  target_link_libraries(${name} PRIVATE spool::spool CLI11::CLI11 fmt::fmt)
  if(name MATCHES "char_lstm|gpt")
    add_test(NAME example/${name} COMMAND ${name} --steps 150)
  elseif(name MATCHES "^[0-9]")
    add_test(NAME example/${name} COMMAND ${name})
  endif()
endforeach()

add_executable(pretrained pretrained/main.cpp)
spool_compile_options(pretrained)
target_compile_options(pretrained PRIVATE -O0)
target_link_libraries(pretrained PRIVATE spool::spool CLI11::CLI11 nlohmann_json::nlohmann_json)
