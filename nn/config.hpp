#pragma once

#include <filesystem>

#include <spool/autograd/ops/convolution.hpp>
#include <spool/nn/sequential.hpp>

/// Models from JSON, so that a sweep needs no recompiling:
///
///     {"layers": [{"type": "Gelu.v1", "out": 256, "normalize": true}, {"type": "Affine.v1"}]}
namespace spool {
namespace detail {
struct ConfigNode;
}

namespace nn {

/// One layer's options. Those that its builder reads are the known ones; any other is an error.
class LayerConfig {
 public:
  /// For spool's own use.
  explicit LayerConfig(detail::ConfigNode& node) : node_(node) {}

  /// `T` is `Size`, `double`, `bool`, `std::string`, `Shape`, `Size2`, or `Sequential` for a list
  /// of layers. Without a fallback the option is required.
  template <class T>
  T get(const std::string& name,
        std::optional<std::type_identity_t<T>> fallback = std::nullopt) const;

 private:
  detail::ConfigNode& node_;
};

/// Makes a layer from its options.
using LayerBuilder = std::function<Layer(const LayerConfig&)>;

/// The name ends in a version, as `Highway.v1`, so that old configs keep their meaning. Throws if
/// it is taken.
void register_layer(const std::string& name, LayerBuilder builder);
/// The names that a config may use, sorted.
std::vector<std::string> registered_layers();

/// Widths that are left out are `infer`, so call `initialize` next.
Sequential from_config(std::string_view json);
/// The same from a UTF-8 file of at most 256 KiB.
Sequential from_config_file(const std::filesystem::path& path);

}  // namespace nn
}  // namespace spool
