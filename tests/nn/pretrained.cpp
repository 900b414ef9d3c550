// The models of examples/pretrained, tiny and with random weights. scripts/check-pytorch holds the
// real ones to transformers and timm.

#include <fmt/format.h>

#include "../../examples/pretrained/language.hpp"
#include "../../examples/pretrained/resnet.hpp"
#include "support.hpp"

using namespace pretrained;

namespace {

const std::string gpt2_config = R"({"model_type": "gpt2", "vocab_size": 11, "n_embd": 16,
    "n_positions": 40, "n_layer": 2, "n_head": 2, "n_inner": null})";
const std::string llama_config = R"({"model_type": "llama", "vocab_size": 11, "hidden_size": 16,
    "max_position_embeddings": 40, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "intermediate_size": 9, "tie_word_embeddings": true})";

void check_language_model(auto model) {
  const Tensor text = tile(tensor({3, 1, 4, 10, 5}), {8}), prompt = slice(text, 0, 0, 5);
  nn::freeze(model);
  const io::TensorMap frozen = nn::state_dict(model);
  const std::vector<Size> before = generate(model, prompt, 10);
  Caches caches;
  const Tensor at_once = argmax(model(cat({prompt, tensor(before)}), caches), -1);
  BOOST_TEST(slice(at_once, 0, 4, -1).template to_vector<Size>() == before);

  model.adapt(8);
  BOOST_TEST(generate(model, prompt, 10) == before);
  fine_tune(model, text, {.steps = 800, .batch = 4, .length = 16, .lr = 0.02});
  BOOST_TEST(generate(model, prompt, 10) == slice(text, 0, 5, 15).to_vector<Size>());
  for (const auto& [path, value] : nn::state_dict(model))
    BOOST_TEST((frozen.contains(path) ? same(value, frozen.at(path)) : mentions(path, {"lora"})));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pretrained_models, Fixture)

BOOST_AUTO_TEST_CASE(gpt2_loads_in_its_published_form_and_learns_through_adapters) {
  write("config.json", gpt2_config);
  const Gpt2 model{Config(folder)};
  model.wte.weight.assign(0.5 * randn({11, 16}));
  io::TensorMap published{{"transformer.h.0.attn.bias", ones({1, 1, 40, 40})}};
  for (const auto& [path, value] : nn::state_dict(model))
    published["transformer." + path] = mentions(path, {".c_", "weight"}) ? transpose(value) : value;
  published.erase("transformer.lm_head.weight");
  io::TensorMap untied = published;
  untied["lm_head.weight"] = randn({11, 16});
  io::save_safetensors(folder / "model.safetensors", untied);
  CHECK_ERROR(load<Gpt2>(folder), "lm_head.weight");
  io::save_safetensors(folder / "model.safetensors", published);
  BOOST_TEST(same_state(load<Gpt2>(folder), model));
  check_language_model(load<Gpt2>(folder));
}

BOOST_AUTO_TEST_CASE(llama_learns_through_adapters_on_narrow_weights) {
  write("config.json", llama_config);
  const Llama model{Config(folder)};
  model.embed_tokens.weight.assign(0.5 * randn({11, 16}));
  nn::save(model, folder / "model.safetensors");
  check_language_model(load<Llama>(folder, DType::bf16));
}

BOOST_AUTO_TEST_CASE(resnet18_has_its_published_size) {
  write("config.json", R"({"architecture": "resnet18", "num_classes": 1000})");
  const nn::SkipInitializers only_counted;
  Size count = 0;
  for (const auto& named : nn::named_parameters(ResNet(Config(folder))))
    count += named.parameter.numel();
  BOOST_TEST(count == 11'689'512);
}

BOOST_AUTO_TEST_CASE(a_variant_that_would_run_wrongly_is_refused) {
  const auto with = [&](const std::string& config, const std::string& key, const char* value) {
    write("config.json", fmt::format(R"({{"{}": {}, {})", key, value, config.substr(1)));
    return folder;
  };
  for (const auto& setting :
       std::map<std::string, const char*>{{"rope_scaling", R"({"factor": 8})"},
                                          {"rope_parameters", R"({"type": "linear", "factor": 8})"},
                                          {"is_causal", "false"},
                                          {"attention_bias", "true"},
                                          {"mlp_bias", "true"}})
    CHECK_ERROR(load<Llama>(with(llama_config, setting.first, setting.second)), setting.first);
  CHECK_ERROR(load<Gpt2>(folder), "config.json", "n_embd");
  CHECK_ERROR(load<Gpt2>(with(gpt2_config, "is_causal", "false")), "is_causal");
  const std::string resnet = R"({"architecture": "resnet18", "num_classes": 2})";
  CHECK_ERROR(ResNet(Config(with(resnet, "model_args", R"({"act_layer": "gelu"})"))), "model_args");
}

BOOST_AUTO_TEST_CASE(the_generation_config_names_the_end_tokens) {
  write("config.json", R"({"eos_token_id": 1})");
  BOOST_TEST(end_tokens(folder) == std::vector<Size>({1}));
  write("generation_config.json", R"({"eos_token_id": [2, 3]})");
  BOOST_TEST(end_tokens(folder) == std::vector<Size>({2, 3}));
}

BOOST_AUTO_TEST_SUITE_END()
