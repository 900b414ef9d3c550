#include <fmt/format.h>

#include "support.hpp"

struct Sharded : Fixture {
  static nn::Sequential small_model() {
    return {nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Linear(4, 2)};
  }

  /// As transformers saves a model: one shard for each layer, and their index.
  Sharded() {
    std::map<std::string, io::TensorMap> shards;
    std::string map;
    for (const auto& [path, value] : nn::state_dict(saved)) {
      const std::string file = "model-0000" + path.substr(0, 1) + ".safetensors";
      shards[file][path] = value;
      map += fmt::format(R"({}"{}": "{}")", map.empty() ? "" : ", ", path, file);
    }
    for (const auto& [file, tensors] : shards) io::save_safetensors(folder / file, tensors);
    index =
        write("model.safetensors.index.json", R"({"metadata": {}, "weight_map": {)" + map + "}}");
  }

  nn::Sequential saved = small_model(), model = small_model();
  std::filesystem::path index;
};

BOOST_FIXTURE_TEST_SUITE(loading, Sharded)

BOOST_AUTO_TEST_CASE(a_folder_and_an_index_load_as_one_file_does) {
  write("marked.json", "\xef\xbb\xbf\r\n" + read(index));
  for (const auto& path : {folder, index, folder / "marked.json"}) {
    nn::reset_parameters(model);
    nn::load(model, path);
    BOOST_TEST(same_state(model, saved));
  }
  nn::save(model = small_model(), folder / "model.safetensors");
  nn::load(saved, folder);
  BOOST_TEST(same_state(model, saved));
}

BOOST_AUTO_TEST_CASE(a_bad_shard_or_index_is_named_and_changes_nothing) {
  const auto before = nn::clone(model);
  const std::string last = "model-00002.safetensors", whole = read(folder / last);
  write(last, whole.substr(0, whole.size() - 1));
  CHECK_ERROR(nn::load(model, folder), last);
  std::filesystem::remove(folder / last);
  CHECK_ERROR(nn::load(model, folder), last, "missing");
  write("model.safetensors.index.json", R"({"weight_map": {"0.bias": "../other.safetensors"}})");
  CHECK_ERROR(nn::load(model, folder), "outside");
  CHECK_ERROR(nn::load(model, write("config.json", R"({"model_type": "gpt2"})")), "weight_map");
  std::filesystem::create_directory(folder / "old");
  CHECK_ERROR(nn::load(model, folder / "old"), "no safetensors");
  write("old/pytorch_model.bin", "");
  CHECK_ERROR(nn::load(model, folder / "old"), "pytorch_model.bin", "empty");
  BOOST_TEST(same_state(model, before));
}

BOOST_AUTO_TEST_CASE(a_transform_sees_each_path_and_what_is_skipped_is_not_read) {
  // Reading the second tensor would be an error, since its value does not fit in i64.
  const std::string header = R"({"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)"
                             R"("huge":{"dtype":"U64","shape":[],"data_offsets":[0,8]}})";
  const auto file = write("odd", static_cast<char>(header.size()) + std::string(7, '\0') + header +
                                     std::string(8, '\xff'));
  CHECK_ERROR(io::load(file), "does not fit");
  BOOST_TEST(
      nn::load(model, file, {.allow_missing = true, .allow_unexpected = true}).unexpected.size() ==
      2);

  const nn::Linear turned(4, 3, {.bias = false});
  nn::LoadOptions options{
      .rename =
          [](const std::string& name) {
            return name == "0.weight" ? std::optional<std::string>("weight") : std::nullopt;
          },
      .transform = [](const std::string& path,
                      const Tensor& value) { return path == "weight" ? transpose(value) : value; }};
  nn::load(turned, folder, options);
  BOOST_TEST(same(turned.weight, transpose(nn::state_dict(saved).at("0.weight"))));
  options.transform = [](const std::string&, const Tensor& value) { return reshape(value, {5}); };
  CHECK_ERROR(nn::load(turned, folder, options), "transform of weight", "reshape");
}

BOOST_AUTO_TEST_CASE(a_model_without_initializers_draws_nothing_and_must_be_loaded) {
  const Generator before = default_generator();
  {
    const nn::SkipInitializers skip;
    model = small_model();
  }
  const Tensor next = rand({3}), x = randn({2, 3});
  default_generator() = before;
  BOOST_TEST(same(rand({3}), next));
  CHECK_ERROR(model(x), "SkipInitializers");
  CHECK_ERROR(nn::save(model, folder / "empty"), "0.weight", "SkipInitializers");

  const auto drawn = nn::clone(model), narrow = nn::to(nn::clone(model), DType::bf16);
  nn::load(model, folder);
  BOOST_TEST(same(model(x), saved(x)));
  BOOST_TEST(backward(sum(model(x)))[model.layers[0].as<nn::Linear>().bias].numel() == 4);
  nn::load(narrow, folder);
  BOOST_TEST(same_state(narrow.layers[0], nn::to(saved, DType::bf16).layers[0]));
  BOOST_TEST(nn::state_dict(narrow).at("0.weight").dtype() == DType::bf16);
  nn::reset_parameters(drawn);
  BOOST_TEST(drawn(x).shape() == (Shape{2, 2}));
}

BOOST_AUTO_TEST_CASE(the_trainable_parameters_can_be_saved_alone) {
  nn::freeze(saved.layers[0]);
  nn::save(saved, folder / "part", {.trainable_only = true});
  const nn::LoadReport report = nn::load(model, folder / "part", {.allow_missing = true});
  BOOST_TEST(report.missing == (std::vector<std::string>{"0.weight", "0.bias"}));
  BOOST_TEST(same_state(model.layers[2], saved.layers[2]));
  nn::freeze(saved);
  CHECK_ERROR(nn::save(saved, folder / "part", {.trainable_only = true}), "no trainable");
}

BOOST_AUTO_TEST_CASE(a_lone_shard_is_not_a_model) {
  std::filesystem::create_directory(folder / "part");
  io::save_safetensors(folder / "part/model-00001-of-00002.safetensors", {{"w", ones({1})}});
  CHECK_ERROR(io::load(folder / "part"), "one of several shards");
}

BOOST_AUTO_TEST_CASE(the_index_decides_between_shards_and_may_list_a_tied_name) {
  io::save_safetensors(folder / "a.safetensors", {{"w", ones({2})}});
  io::save_safetensors(folder / "b.safetensors", {{"w", zeros({2})}, {"v", ones({1})}});
  write(index.filename(), R"({"weight_map":
      {"w": "a.safetensors", "v": "b.safetensors", "tied": "a.safetensors"}})");
  const io::TensorMap found = io::load(folder).tensors;
  BOOST_TEST(found.size() == 2);
  BOOST_TEST(same(found.at("w"), ones({2})));
}

BOOST_AUTO_TEST_CASE(a_dtype_that_cannot_be_read_spoils_only_its_own_tensor) {
  const std::string header = R"({"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},)"
                             R"("f8":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[4,6]}})";
  const auto file = write("mixed", static_cast<char>(header.size()) + std::string(7, '\0') +
                                       header + std::string(6, '\0'));
  CHECK_ERROR(io::load(file), "f8", "F8_E4M3");
  const nn::Linear layer(1, 1, {.bias = false});
  nn::load(layer, file, {.allow_unexpected = true});
  BOOST_TEST(layer.weight.item() == 0);
}

BOOST_AUTO_TEST_SUITE_END()
