// spool's side of pretrained.py. Usage: pretrained_results MODEL_FOLDER INPUTS RESULTS DTYPE.

#include "../../examples/pretrained/language.hpp"
#include "../../examples/pretrained/resnet.hpp"

using namespace pretrained;

namespace {

void add_gradients(io::TensorMap& results, nn::ModuleRef model, const Tensor& loss) {
  const Gradients gradients = backward(loss);
  for (const auto& [path, parameter] : nn::named_parameters(model))
    results["gradient." + path] = gradients[parameter];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::map<std::string, DType> dtypes{
      {"bf16", DType::bf16}, {"f32", DType::f32}, {"f64", DType::f64}};
  const DType dtype = dtypes.at(argv[4]);
  const io::TensorMap inputs = io::load(argv[2]).tensors;
  io::TensorMap results;
  if (inputs.contains("images")) {
    const auto model = load<ResNet>(argv[1], dtype);
    const Tensor& images = inputs.at("images");
    results["logits"] = model(images);
    results["logits of one"] = model(slice(images, 0, 0, 1));
    nn::set_training(model, true);
    results["logits in training"] = model(images);
    add_gradients(results, model,
                  cross_entropy(results["logits in training"], inputs.at("labels")));
    results["running variance"] = model.bn1.running_var;
  } else {
    with_language_model(argv[1], dtype, [&](const auto& model) {
      const Tensor& tokens = inputs.at("tokens");
      Caches caches;
      results["logits"] = model(tokens, caches);
      results["greedy"] = tensor(generate(model, inputs.at("prompt"), 40));
      add_gradients(results, model, next_token_loss(model, tokens));
    });
  }
  io::save_safetensors(argv[3], results);
}
