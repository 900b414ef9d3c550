// The part of scripts/pretrained that runs the models. It reads tokens or pixels from NumPy's
// files, or pictures from a folder, and prints a line of JSON for each result.

#include <CLI/CLI.hpp>

#include "language.hpp"
#include "pictures.hpp"

using namespace pretrained;

namespace {

struct Request {
  std::string folder, input, load_adapter, save_to;
  bool bf16 = false;
  Size rank = 0, new_tokens = 0;
  Tuning tuning{};

  DType dtype() const { return bf16 ? DType::bf16 : DType::f32; }
};

void print(const nlohmann::json& result) { std::cout << result << '\n' << std::flush; }

void tune(auto model, const Request& request) {
  const io::TensorMap tokens = io::load_npz(request.input);
  const Tensor &text = tokens.at("text"), &prompt = tokens.at("prompt");
  if (std::max(prompt.numel() + request.new_tokens, request.tuning.length) > model.context) {
    throw Error("the model reads at most " + std::to_string(model.context) +
                " tokens; shorten --length, or the prompt and --new-tokens");
  }
  nn::freeze(model);
  model.adapt(request.rank);
  if (!request.load_adapter.empty()) {
    const auto report = nn::load(model, request.load_adapter, {.allow_missing = true});
    for (const std::string& path : report.missing) {
      if (path.find("lora_") != std::string::npos)
        throw Error(request.load_adapter + " has no " + path);
    }
  }
  const std::vector<Size> ends = end_tokens(request.folder);
  print({{"before", generate(model, prompt, request.new_tokens, ends)}});
  if (request.tuning.steps == 0) return;
  fine_tune(model, text, request.tuning);
  print({{"after", generate(model, prompt, request.new_tokens, ends)}});
  if (!request.save_to.empty()) nn::save(model, request.save_to, {.trainable_only = true});
}

void classify(const Request& request) {
  const NoGrad no_grad;
  const auto model = load<ResNet>(request.folder, request.dtype());
  const Tensor shares = softmax(model(io::load_npy(request.input))[0]);
  const auto [best, classes] = topk(shares, std::min<Size>(5, shares.numel()));
  print({{"classes", classes.to_vector<Size>()}, {"shares", best.to_vector<double>()}});
}

void teach_classes(const Request& request) {
  const PictureFolder data(request.input);
  auto model = load<ResNet>(request.folder);
  const double accuracy = fine_tune(model, data, Cropper(Config(request.folder)),
                                    request.tuning.steps, request.tuning.batch, request.tuning.lr);
  if (!request.save_to.empty()) nn::save(model, request.save_to);
  print({{"classes", data.classes}, {"accuracy", accuracy}});
}

}  // namespace

int main(int argc, char** argv) try {
  Request request;
  CLI::App app("Runs a pretrained model for scripts/pretrained.");
  app.require_subcommand(1)->fallthrough();
  app.add_option("--folder", request.folder)->required();
  app.add_option("--input", request.input)->required();
  app.add_flag("--bf16", request.bf16);
  app.add_subcommand("classify");
  CLI::App &tuning = *app.add_subcommand("tune"), &teaching = *app.add_subcommand("teach");
  for (CLI::App* either : {&tuning, &teaching}) {
    either->add_option("--steps", request.tuning.steps)->required()->check(CLI::NonNegativeNumber);
    either->add_option("--batch", request.tuning.batch)->required()->check(CLI::PositiveNumber);
    either->add_option("--lr", request.tuning.lr)->required()->check(CLI::PositiveNumber);
    either->add_option("--save", request.save_to);
  }
  tuning.add_option("--length", request.tuning.length)->required()->check(CLI::PositiveNumber);
  tuning.add_option("--rank", request.rank)->required()->check(CLI::PositiveNumber);
  tuning.add_option("--new-tokens", request.new_tokens)->required()->check(CLI::NonNegativeNumber);
  tuning.add_option("--load", request.load_adapter);
  CLI11_PARSE(app, argc, argv);

  manual_seed(0);
  if (tuning.parsed()) {
    with_language_model(request.folder, request.dtype(),
                        [&](const auto& model) { tune(model, request); });
  } else if (teaching.parsed()) {
    teach_classes(request);
  } else {
    classify(request);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
