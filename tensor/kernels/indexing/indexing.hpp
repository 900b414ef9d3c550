#pragma once

#include <string_view>

#include <spool/tensor/kernels/elements.hpp>

/// Reading and writing at i64 indices. Only `check_range` checks them.
namespace spool::kernels {

void check_range(std::string_view op, std::string_view what, const Tensor& indices, Size size);
Tensor take(const Tensor& x, Size axis, const Tensor& indices);
Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices);
Tensor reversed(const Tensor& x, Size axis);
Tensor repeated_positions(const Tensor& counts);

/// These write into the contiguous `target`.
void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source);
void put_rows(Tensor& target, const Tensor& indices, const Tensor& source);
void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source);
void put_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source);
void scatter_add_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source);

}  // namespace spool::kernels
