// Usage: cubins FOLDER. Compiles each kernel that SPOOL_KERNEL_FOLDER has kept there, with the CUDA
// driver's own code. It needs no GPU.

#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/format.h>

#include "compiler.hpp"

int main(int /*argc*/, char** argv) {
  using spool::detail::gpu::cuda_image;
  int compiled = 0, failed = 0;
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    std::ostringstream source;
    source << std::ifstream(file.path()).rdbuf();
    try {
      const std::string name = file.path().stem().stem();
      const std::string cubin = cuda_image(name, source.str(), 90);
      if (!cubin.starts_with("\177ELF") || cubin.find(name) == std::string::npos)
        throw std::runtime_error("no cubin");
      if (compiled == 0 &&
          cuda_image(name, source.str(), 990).find(".entry " + name) == std::string::npos)
        throw std::runtime_error("no PTX for a GPU of the future");
      ++compiled;
    } catch (const std::runtime_error& error) {
      fmt::print("{}: {}\n", file.path().string(), error.what());
      ++failed;
    }
  }
  fmt::print("{} compiled, {} failed\n", compiled, failed);
  return failed == 0 && compiled > 0 ? 0 : 1;
}
