#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag);
std::array<Tensor, 2> real_fourier_rows(const Tensor& x);
Tensor waves_of_rows(const Tensor& real, const Tensor& imag);

}  // namespace spool::kernels
