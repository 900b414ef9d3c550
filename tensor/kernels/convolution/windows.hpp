#pragma once

#include <spool/tensor/kernels/elements.hpp>

/// Convolution and pooling over `[batch, channels, height, width]`, in any layout. With many
/// channels, the results lie channels-last.
namespace spool::kernels {

/// Whether a weight has any. It may say no where no method would treat them otherwise.
bool has_masked_taps(const Tensor& weight, const Window& window, Size batch);

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window);
Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window);
Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window);
detail::Maxima window_maxima(const Tensor& x, const Window& window);
Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window);
Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window);

}  // namespace spool::kernels
