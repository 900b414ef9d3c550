#pragma once

#include <spool/tensor/primitives/primitives.hpp>

#include "support.hpp"

/// The least that a backend must have: memory, here the CPU's, and `map`, here the reference's.
class BorrowedBackend : public detail::Backend {
 public:
  explicit BorrowedBackend(const std::string& name) : Backend(name) {}

  std::vector<Tensor> map(std::span<const detail::Term> terms, TensorList inputs,
                          DType dtype) override {
    std::vector<Tensor> there;
    for (const Tensor& input : inputs)
      there.push_back(detail::moved(copy_out(input), Device::reference()));
    std::vector<Tensor> results = of(Device::reference()).map(terms, there, dtype);
    for (Tensor& result : results) result = copy_in(detail::moved(result, Device::cpu()));
    return results;
  }

 private:
  struct Held final : detail::Storage {
    Held(Device its_device, Tensor x) : Storage(its_device), value(std::move(x)) {}
    Tensor value;
  };

  Tensor copy_in(const Tensor& x) override {
    using namespace detail;
    auto held = std::make_unique<Held>(device(), spool::kernels::copied(x));
    return TensorAccess::make(make_array_over(std::move(held), nullptr, x.shape(), x.dtype()));
  }

  Tensor copy_out(const Tensor& x) override {
    return spool::kernels::copied(static_cast<Held&>(detail::array_of(x).storage()).value);
  }
};
