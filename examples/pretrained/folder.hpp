#pragma once

#include <fstream>

#include <nlohmann/json.hpp>

#include <spool/spool.hpp>

/// Models from the folders that Hugging Face serves: a `config.json`, and weights in safetensors.
namespace pretrained {

using namespace spool;

/// A model's `config.json`, or another such file.
class Config {
 public:
  explicit Config(const std::filesystem::path& folder, const char* name = "config.json")
      : path_(folder / name), values_(nlohmann::json::parse(std::ifstream(path_), nullptr, false)) {
    if (!values_.is_object()) fail("it is missing, or is not a JSON object");
  }

  /// A null counts as absent. `a/b` is the key `b` of the object `a`.
  template <class T>
  T get(const std::string& key, const std::optional<T>& fallback = {}) const {
    const auto value = values_.value(nlohmann::json::json_pointer('/' + key), nlohmann::json());
    if (value.is_null() && fallback) return *fallback;
    if (value.is_null()) fail("it has no " + key);
    try {
      return value.get<T>();
    } catch (const nlohmann::json::exception& error) {
      fail(key + ": " + error.what());
    }
  }

  /// Refuses a variant of the architecture that the example would get wrong.
  void require(const std::string& key, const nlohmann::json& usual) const {
    if (const auto value = get<nlohmann::json>(key, usual); value != usual)
      fail(key + " is " + value.dump() + ", but this example has only " + usual.dump());
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw Error(path_.string() + ": " + problem);
  }

 private:
  std::filesystem::path path_;
  nlohmann::json values_;
};

/// The model in `folder`, in evaluation mode, with weights of `dtype`.
template <class Model>
Model load(const std::filesystem::path& folder, DType dtype = DType::f32) {
  const nn::SkipInitializers about_to_load;
  Model model{Config(folder)};
  nn::load(nn::to(model, dtype), folder, Model::naming());
  nn::set_training(model, false);
  return model;
}

}  // namespace pretrained
