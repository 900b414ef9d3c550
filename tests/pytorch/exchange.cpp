// spool's half of tests/pytorch/exchange.py. Usage: exchange FOLDER.

#include <spool/spool.hpp>
#include <spool/train/metrics.hpp>

using namespace spool;

namespace {

struct Tagger {
  nn::Embedding embed{20, 6};
  nn::LSTM lstm{6, 5, {.num_layers = 2, .bidirectional = true}};
  nn::LayerNorm1D norm{10};
  nn::Linear out{10, 3};
  SPOOL_FIELDS(embed, lstm, norm, out)

  Tensor operator()(const Tensor& ids) const { return out(norm(lstm(embed(ids)).output)); }
};

/// Saves new weights with their output, and then gives the output for PyTorch's weights.
void exchange(const nn::Layer& model, const std::filesystem::path& folder) {
  nn::set_training(model, false);
  for (const auto& [path, parameter] : nn::named_parameters(model))
    parameter.assign(parameter + 0.1 * randn(parameter.shape()));
  const Tensor x = io::load_npy(folder / "input.npy"), ours = model(x);
  nn::save(model, folder / "spool.safetensors");
  nn::load(model, folder / "torch.safetensors");
  io::save_npz(folder / "outputs.npz", {{"spool", ours}, {"torch", model(x)}});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  exchange(Tagger{}, folder / "tagger");
  exchange(nn::TransformerEncoderLayer(8, 2, {.dim_feedforward = 16}), folder / "transformer");
  io::save_npz(folder / "echo.npz", io::load_npz(folder / "arrays.npz"));
  MetricLog log(folder / "log");
  log.scalar("größe/loss", 0.5, 3);
  log.histogram("weights", arange(100), 4);
  const Tagger pickled;
  nn::load(pickled, folder / "pickled.pt");
  nn::save(pickled, folder / "unpickled.safetensors");
}
