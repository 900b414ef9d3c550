#pragma once

#include <filesystem>
#include <set>
#include <string>

inline const std::filesystem::path source_folder = SPOOL_SOURCE_DIR;

/// As the headers declare them, so that a new one cannot go untested.
std::set<std::string> public_ops();
std::set<std::string> public_layers();
std::set<std::string> public_distributions();
std::set<std::string> public_optimizers();
std::set<std::string> public_file_functions();
