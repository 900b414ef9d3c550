# `pip install .` runs this. If spool is not under /usr, set CMAKE_PREFIX_PATH to its prefix.
cmake_minimum_required(VERSION 3.22)
project(snake LANGUAGES CXX)

find_package(spool REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

pybind11_add_module(snake_layer snake_layer.cpp)
target_link_libraries(snake_layer PRIVATE spool::spool)
set_target_properties(snake_layer PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS snake_layer DESTINATION .)
install(FILES snake.py DESTINATION .)

# A conda environment has its own libstdc++, which its PyTorch needs, even if this module loads first.
cmake_path(GET Python_STDLIB PARENT_PATH python_libraries)
set_property(TARGET snake_layer APPEND PROPERTY INSTALL_RPATH "${python_libraries}")
