# The system's own Python comes first, since its NumPy comes with scripts/setup-tests.
find_program(SPOOL_PYTHON python3 HINTS /usr/bin)
set(Python_EXECUTABLE "${SPOOL_PYTHON}")
find_package(Python COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 2.10 CONFIG QUIET)
# The sanitizers need their runtime in the main program.
if(NOT Python_FOUND OR NOT pybind11_FOUND OR NOT SPOOL_POOLS OR CMAKE_CROSSCOMPILING)
  return()
endif()

function(spool_python_module target source)
  Python_add_library(${target} MODULE WITH_SOABI "${source}")
  spool_compile_options(${target})
  target_compile_options(${target} PRIVATE -O0 -fvisibility=hidden)
  target_link_libraries(${target} PRIVATE spool::spool pybind11::headers)
endfunction()
spool_python_module(bridge_module bridge.cpp)
spool_python_module(snake_layer "${PROJECT_SOURCE_DIR}/examples/python/snake_layer.cpp")

add_test(NAME python COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/bridge.py")
set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}")
