// Usage: fuzz_seeds FOLDER. Writes a first corpus for each fuzz target.

#include <fstream>

#include <spool/nn/config.hpp>
#include <spool/spool.hpp>

using namespace spool;
using namespace std::string_literals;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  int count = 0;
  const auto next_in = [&](const char* target) {
    const std::filesystem::path folder = std::filesystem::path(argv[1]) / target;
    std::filesystem::create_directories(folder);
    return folder / std::to_string(count++);
  };
  const io::TensorMap tensors{{"a", randn({2, 3})},
                              {"b", randn({}, DType::f64)},
                              {"c", arange(5)},
                              {"d", rand({4}) > 0.5},
                              {"e", zeros({0, 2})}};
  for (const auto& [name, x] : tensors) {
    io::save_npy(next_in("npy"), x);
    io::save_safetensors(next_in("safetensors"), {{name, x}});
  }
  io::save_safetensors(next_in("safetensors"), tensors, {{"format", "pt"}});
  std::ofstream(next_in("idx")) << "\0\0\x08\2\0\0\0\2\0\0\0\2wxyz"s;
  std::ofstream(next_in("idx")) << "\0\0\x0d\1\0\0\0\1\x3f\x80\0\0"s;
  for (const auto& [target, folder] :
       {std::pair("sparse", "sparse"), {"torch", "torch"}, {"image", "images"}}) {
    for (const auto& file :
         std::filesystem::directory_iterator(SPOOL_SOURCE_DIR "/tests/data/"s + folder))
      std::ofstream(next_in(target)) << std::ifstream(file.path()).rdbuf();
  }
  std::ofstream(next_in("csv")) << ",a,\"b\"\r\n0,1.5,NA\r\n1,TRUE,\"-2e3\"\r\n";
  for (const char* equation :
       {"ij,jk->ik;23;32", "...ii->...i;233", "bi,ij,bj;23;32;22", "a...,...->;213;3"})
    std::ofstream(next_in("einsum")) << equation;
  for (const std::string& type : nn::registered_layers()) {
    std::ofstream(next_in("config")) << R"([{"type": ")" << type << R"("}])";
  }
  std::ofstream(next_in("config"))
      << R"({"layers": [{"type": "Conv2d.v1", "in": 2, "out": 4, "kernel": [3, 1], "groups": 2, "bias": false},
      {"type": "Residual.v1", "layers": [{"type": "LSTM.v1", "hidden": 3, "num_layers": 2, "dropout": 0.5}]}, {"type": "Reshape.v1", "shape": [-1, 2]},
      {"type": "TransformerEncoderLayer.v1", "width": 4, "heads": 2, "dim_feedforward": 3}, {"type": "GroupNorm.v1", "groups": 2, "channels": 4}]})";
}
