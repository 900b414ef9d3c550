#pragma once

#include <functional>
#include <map>
#include <set>
#include <variant>

#include <nlohmann/json.hpp>

#include <spool/spool.hpp>

namespace conformance {

using namespace spool;
using nlohmann::json;
using Tensors = std::vector<Tensor>;

/// One way of running a case.
struct Variant {
  const char* name;
  DType dtype;
  bool strided;
  double tolerance;
};

double number_in(const json& value);
Tensor tensor_in(const json& value, const Variant& variant);

/// Throws, saying where and by how much, unless `got` matches the tensor that `wanted` describes.
void expect_match(const std::string& what, const Tensor& got, const json& wanted, double tolerance);

/// A case's arguments or configuration. It notes what was read, so that an unknown option fails.
class Arguments {
 public:
  Arguments(const json& values, const Variant& variant, const json& tracked_names);

  bool has(const std::string& name) const;
  const json& raw(const std::string& name) const;

  /// Undefined if not given.
  Tensor operator[](const std::string& name) const;
  Tensors list(const std::string& name) const;
  /// Calls `body` with a Tensor, a double or an integer, whichever was given.
  Tensor with_operand(const std::string& name,
                      const std::function<Tensor(const Operand&)>& body) const;

  double number(const std::string& name, double fallback) const;
  std::optional<double> number(const std::string& name) const;
  Size integer(const std::string& name, Size fallback) const;
  std::optional<Size> integer(const std::string& name) const;
  bool flag(const std::string& name, bool fallback = false) const;
  /// One integer or a list; empty if not given.
  std::vector<Size> sizes(const std::string& name) const;
  std::optional<Size2> pair(const std::string& name) const;

  /// The position of a string option among its `choices`; 0 if not given.
  std::size_t choice(const std::string& name,
                     std::initializer_list<std::string_view> choices) const;

  void require_all_read() const;

  /// The tracked tensors, by name.
  std::map<std::string, Tensor> tracked;

 private:
  const json& values_;
  std::map<std::string, Tensor> tensors_;
  mutable std::set<std::string> read_;
};

/// The options that pooling's ops and layers share.
AvgPoolOptions averaging(const Arguments& args);
MaxPoolOptions maximizing(const Arguments& args);

Size3 triple(const Arguments& args, const std::string& name, Size3 fallback);
AvgPool3dOptions averaging_3d(const Arguments& args);
MaxPool3dOptions maximizing_3d(const Arguments& args);
InterpolateOptions interpolating(const Arguments& args);

/// Nothing if the op is not among those of research.cpp.
std::optional<Tensors> run_research_op(const std::string& name, const Arguments& args);
/// The same for equations.cpp.
std::optional<Tensors> run_equation_op(const std::string& name, const Arguments& args);
Tensors run_op(const std::string& name, const Arguments& args);

struct AnyModule {
  std::vector<nn::Layer> holder;
  std::function<Tensors(const Arguments&)> call;
};

AnyModule make_module(const std::string& name, const Arguments& config, DType dtype);
std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& name, const Arguments& config);

}  // namespace conformance
