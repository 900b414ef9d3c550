// The libFuzzer targets; the build picks one by SPOOL_FUZZ_TARGET. Any spool::Error is a pass.

#include <fstream>

#include <sys/mman.h>

#include <spool/nn/config.hpp>
#include <spool/spool.hpp>

using namespace spool;

namespace {

/// The path of a file in memory that holds `bytes`.
std::string as_file(std::string_view bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// Reads every element, so that a tensor larger than its storage is caught.
void touch(const Tensor& x) { static_cast<void>(any(x != 0)); }

[[maybe_unused]] void fuzz_npy(std::string_view bytes) { touch(io::load_npy(as_file(bytes))); }

[[maybe_unused]] void fuzz_safetensors(std::string_view bytes) {
  for (const auto& [name, x] : io::load_safetensors(as_file(bytes)).tensors) touch(x);
}

[[maybe_unused]] void fuzz_idx(std::string_view bytes) {
  touch(io::load_idx(as_file(bytes), DType::i64));
}

[[maybe_unused]] void fuzz_sparse(std::string_view bytes) {
  touch(transpose(Sparse::load(as_file(bytes))).values());
}

[[maybe_unused]] void fuzz_torch(std::string_view bytes) {
  for (const auto& [name, x] : io::load(as_file(bytes)).tensors) {
    // A few bytes may describe a huge broadcast.
    if (x.numel() < 1 << 20) touch(x);
  }
}

[[maybe_unused]] void fuzz_csv(std::string_view bytes) {
  for (const auto& [name, x] : io::load_csv(as_file(bytes))) touch(x);
}

[[maybe_unused]] void fuzz_image(std::string_view bytes) { touch(io::load_image(as_file(bytes))); }

[[maybe_unused]] void fuzz_config(std::string_view bytes) {
  static_cast<void>(nn::summary(nn::from_config(bytes)));
}

/// The equation, and then for each operand a semicolon and a digit for each of its sizes.
[[maybe_unused]] void fuzz_einsum(std::string_view bytes) {
  const std::string_view equation = bytes.substr(0, bytes.find(';'));
  std::vector<Shape> shapes;
  for (const unsigned char c : bytes.substr(equation.size(), 24)) {
    if (c == ';') {
      shapes.emplace_back();
    } else {
      shapes.back().push_back(c % 4);
    }
  }
  std::vector<Tensor> operands(shapes.size());
  std::ranges::transform(shapes, operands.begin(),
                         [](const Shape& shape) { return track(ones(shape)); });
  backward(sum(einsum(equation, operands)));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    SPOOL_FUZZ_TARGET({data, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
