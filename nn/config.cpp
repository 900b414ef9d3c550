#include <mutex>
#include <set>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <spool/nn/config.hpp>
#include <spool/nn/detail/builtin_layers.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/tensor/io/detail/input.hpp>

namespace spool {

using detail::fail;
using nlohmann::json;

struct detail::ConfigNode {
  const json& object;
  /// As `model.json, layer 2`.
  std::string place;
  std::set<std::string> known = {};

  void require_all_known() const {
    for (const auto& item : object.items()) {
      if (!known.contains(item.key()))
        fail("unknown option \"{}\"; the known ones are: {}", item.key(), fmt::join(known, ", "));
    }
  }
};

namespace nn {
namespace {

constexpr std::size_t largest_config = std::size_t{256} << 10;
constexpr int deepest_config = 64;

struct Registry {
  std::mutex mutex;
  std::map<std::string, LayerBuilder> builders = detail::builtin_layers();
};

Registry& registry() {
  static Registry instance;
  return instance;
}

LayerBuilder builder_named(const std::string& name) {
  {
    const std::scoped_lock lock(registry().mutex);
    if (registry().builders.contains(name)) return registry().builders[name];
  }
  fail("unknown layer \"{}\"; the known ones are: {}", name, fmt::join(registered_layers(), ", "));
}

Layer build_layer(const json& description, const std::string& place) {
  if (!description.is_object())
    fail(R"(a layer must be an object, as {{"type": "Gelu.v1", "out": 64}})");
  detail::ConfigNode node{description, place};
  const LayerConfig config(node);
  const auto type = config.get<std::string>("type");
  const LayerBuilder builder = builder_named(type);
  return detail::naming(type, [&] {
    Layer layer = builder(config);
    node.require_all_known();
    detail::LayerAccess::location(layer) = {detail::intern(place)};
    return layer;
  });
}

Sequential build_layers(const json& list, const std::string& place) {
  Sequential model;
  for (const json& description : list) {
    const std::string name = fmt::format("layer {}", model.layers.size());
    model.layers.push_back(detail::naming(
        name, [&] { return build_layer(description, fmt::format("{}, {}", place, name)); }));
  }
  return model;
}

template <class T>
T convert(const std::string& name, const json& value, const std::string& place = {}) {
  const auto require = [&](bool fits, std::string_view wanted) {
    if (!fits)
      fail("the option \"{}\" is {}, but must be {}", name, value.dump().substr(0, 60), wanted);
  };
  if constexpr (std::same_as<T, Size>) {
    // Scripts often write a whole number as 256.0.
    require(value.is_number() && std::abs(value.get<double>()) < 1e15 &&
                std::floor(value.get<double>()) == value,
            "a whole number");
    require(!detail::is_unknown(value.get<Size>()), "less far below zero");
    return value.get<Size>();
  } else if constexpr (std::same_as<T, Shape>) {
    require(value.is_array(), "a list of whole numbers");
    Shape shape;
    for (const json& size : value) shape.push_back(convert<Size>(name, size));
    return shape;
  } else if constexpr (std::same_as<T, Size2>) {
    if (!value.is_array()) return convert<Size>(name, value);
    require(value.size() == 2, "one whole number or two");
    return {convert<Size>(name, value[0]), convert<Size>(name, value[1])};
  } else if constexpr (std::same_as<T, Sequential>) {
    require(value.is_array(), "a list of layers");
    return build_layers(value, place);
  } else {
    if (std::same_as<T, double>) require(value.is_number(), "a number");
    if (std::same_as<T, bool>) require(value.is_boolean(), "true or false");
    if (std::same_as<T, std::string>) require(value.is_string(), "a string");
    return value.get<T>();
  }
}

/// JSON with comments. A key given twice is refused, since one of its values would be lost.
json parse(std::string_view text) {
  if (text.size() > largest_config) fail("it is past the limit of {} KiB", largest_config >> 10);
  if (text.find('\0') != std::string::npos)
    fail("it has NUL bytes, as UTF-16 does; save it as UTF-8");
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (depth > deepest_config) fail("it is nested past the limit of {} levels", deepest_config);
    if (event == json::parse_event_t::object_start) keys.emplace_back();
    if (event == json::parse_event_t::object_end) keys.pop_back();
    if (event == json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second)
      fail("the option {} is given twice", parsed.dump());
    return true;
  };
  return json::parse(text, watch, true, true);
}

Sequential build_model(std::string_view text, const std::string& source) {
  const json document = parse(text);
  if (document.is_array()) return build_layers(document, source);
  if (!document.is_object()) fail(R"(it must be {{"layers": [...]}}, or the list alone)");
  detail::ConfigNode node{document, source};
  auto model = LayerConfig(node).get<Sequential>("layers");
  node.require_all_known();
  return model;
}

}  // namespace

template <class T>
T LayerConfig::get(const std::string& name, std::optional<std::type_identity_t<T>> fallback) const {
  node_.known.insert(name);
  const auto found = node_.object.find(name);
  if (found != node_.object.end() && !found->is_null())
    return convert<T>(name, *found, node_.place);
  if (!fallback) fail("the option \"{}\" is required", name);
  return *std::move(fallback);
}

template Size LayerConfig::get<Size>(const std::string&, std::optional<Size>) const;
template double LayerConfig::get<double>(const std::string&, std::optional<double>) const;
template bool LayerConfig::get<bool>(const std::string&, std::optional<bool>) const;
template std::string LayerConfig::get<std::string>(const std::string&,
                                                   std::optional<std::string>) const;
template Shape LayerConfig::get<Shape>(const std::string&, std::optional<Shape>) const;
template Size2 LayerConfig::get<Size2>(const std::string&, std::optional<Size2>) const;
template Sequential LayerConfig::get<Sequential>(const std::string&,
                                                 std::optional<Sequential>) const;

void register_layer(const std::string& name, LayerBuilder builder) {
  const std::size_t last_letter = name.find_last_not_of("0123456789");
  if (last_letter + 1 == name.size() || !name.substr(0, last_letter + 1).ends_with(".v") ||
      !builder) {
    fail("register_layer: \"{}\" needs a builder, and a name that ends in a version, as Highway.v1",
         name);
  }
  const std::scoped_lock lock(registry().mutex);
  if (!registry().builders.emplace(name, std::move(builder)).second)
    fail("register_layer: \"{}\" is taken; use a new version", name);
}

std::vector<std::string> registered_layers() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::string> names;
  for (const auto& [name, builder] : registry().builders) names.push_back(name);
  return names;
}

Sequential from_config(std::string_view json) {
  return detail::naming("config", [&] { return build_model(json, "config"); });
}

Sequential from_config_file(const std::filesystem::path& path) {
  return detail::naming(path, [&] {
    detail::FileInput input(path);
    return build_model(
        input.read_text(std::min<std::uint64_t>(input.remaining(), largest_config + 1)), path);
  });
}

}  // namespace nn
}  // namespace spool
