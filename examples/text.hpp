#pragma once

#include <algorithm>
#include <fstream>
#include <sstream>

#include <CLI/CLI.hpp>

#include <spool/spool.hpp>

/// What the two language models share. A token is a byte, so any text file will do.
namespace text {

using namespace spool;

inline constexpr Size vocabulary = 256;

inline std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline std::string own_sources() {
  std::set<std::filesystem::path> files;
  for (const char* folder : {"tensor", "autograd", "nn", "optim"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(
             std::filesystem::path(SPOOL_SOURCE_DIR) / folder)) {
      if (entry.is_regular_file()) files.insert(entry.path());
    }
  }
  std::string all;
  for (const auto& file : files) all += contents_of(file);
  return all;
}

/// A token drawn from `[vocabulary]` logits, which is also printed.
inline Tensor emit(const Tensor& logits) {
  Tensor token = multinomial(softmax(logits / 0.7), 1);
  const auto byte = static_cast<unsigned char>(token.item());
  std::cout << static_cast<char>(byte < ' ' && byte != '\n' ? ' ' : byte);
  return token;
}

/// Reads the command line and calls `train(tokens, steps)`, which returns its last loss. Succeeds
/// if that beats knowing only how common each byte is.
inline int run(int argc, char** argv, Size shortest, double (*train)(const Tensor&, Size)) {
  CLI::App app("Trains a language model on a text file, and samples from it.");
  std::string file;
  Size steps = 1500;
  app.add_option("file", file, "By default, spool's own sources")->check(CLI::ExistingFile);
  app.add_option("--steps", steps)->check(CLI::PositiveNumber)->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  const std::string bytes = file.empty() ? own_sources() : contents_of(file);
  if (std::ssize(bytes) < shortest) {
    std::cerr << file << " has " << bytes.size() << " bytes, but the model needs at least "
              << shortest << '\n';
    return 1;
  }
  const Tensor tokens = tensor(std::vector<unsigned char>(bytes.begin(), bytes.end()));
  const Tensor shares =
      index_add(zeros({vocabulary}, DType::f64), 0, tokens, ones_like(tokens)) / tokens.numel();
  const double baseline = -sum(shares * log(maximum(shares, 1e-30))).item();
  manual_seed(0);
  const double loss = train(tokens, steps);
  std::cout << "\n\nloss " << loss << " nats a byte; frequencies alone give " << baseline << '\n';
  return loss < baseline ? 0 : 1;
}

}  // namespace text
