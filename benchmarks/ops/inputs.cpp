#include <fmt/ranges.h>

#include "cases.hpp"

namespace {

Input labelled(std::string_view kind, const Shape& shape, std::function<Tensor()> make) {
  return {fmt::format("{}[{}]", kind, fmt::join(shape.begin(), shape.end(), ",")), std::move(make)};
}

std::string_view name_of(DType dtype) { return dtype == DType::f32 ? "f32" : "f64"; }

Input inside_unit(const Shape& shape, DType dtype) {
  return labelled(name_of(dtype), shape, [=] { return 0.1 + 0.8 * rand(shape, dtype); });
}

}  // namespace

Input f32(const Shape& shape) { return inside_unit(shape, DType::f32); }
Input f64(const Shape& shape) { return inside_unit(shape, DType::f64); }

Input normal(const Shape& shape, DType dtype) {
  return labelled(name_of(dtype), shape, [=] { return randn(shape, dtype); });
}

Input definite(const Shape& shape, DType dtype) {
  return labelled(name_of(dtype), shape, [=] {
    const Tensor root = randn(shape, dtype), square = matmul(root, transpose(root)) / shape[-1];
    return (square + transpose(square)) / 2 + eye(shape[-1], dtype);
  });
}

Input i64(const Shape& shape) {
  return labelled("i64", shape, [=] { return randint(1, 1'000'000, shape); });
}

Input below(Size end, const Shape& shape) {
  return labelled("i64", shape, [=] { return randint(end, shape); });
}

Input mask(const Shape& shape) {
  return labelled("bool", shape, [=] { return rand(shape) < 0.5; });
}

Input transposed(const Input& input) {
  return {input.label + "ᵀ", [=] {
            const Tensor turned = transpose(input.make());
            return transpose(reshape(flatten(turned), turned.shape()));
          }};
}

Input constant(Input input) {
  input.is_tracked = false;
  return input;
}
