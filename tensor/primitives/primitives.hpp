#pragma once

#include <spool/tensor/kernels/convolution/windows.hpp>
#include <spool/tensor/kernels/indexing/indexing.hpp>
#include <spool/tensor/kernels/indexing/ordering.hpp>
#include <spool/tensor/kernels/indexing/sampling.hpp>
#include <spool/tensor/kernels/linalg/fourier.hpp>
#include <spool/tensor/kernels/linalg/lapack.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/reductions/channels.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/reductions/rows.hpp>
#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/routing.hpp>

/// The boundary under the tape: each primitive, which `Backend` describes, with the CPU's kernel
/// for it. `map` is in map.hpp.
namespace spool::detail::primitives {

// clang-format off
inline constexpr Maker<&Backend::filled, kernels::filled> filled;
inline constexpr Maker<&Backend::drawn, kernels::drawn> drawn;
inline constexpr Maker<&Backend::counted, kernels::counted> counted;

inline constexpr Primitive<&Backend::cast, kernels::cast> cast;
inline constexpr Primitive<&Backend::reshaped, kernels::reshaped, fusion::reshaped> reshaped;
inline constexpr Primitive<&Backend::expanded, kernels::expanded, fusion::expanded> expanded;
inline constexpr Primitive<&Backend::permuted, kernels::permuted, fusion::permuted> permuted;
inline constexpr Primitive<&Backend::sliced, kernels::sliced> sliced;
inline constexpr Primitive<&Backend::joined, kernels::joined> joined;

inline constexpr Primitive<&Backend::write_region, kernels::write_region> write_region;
inline constexpr Primitive<&Backend::check_range, kernels::check_range> check_range;
inline constexpr Primitive<&Backend::take, kernels::take> take;
inline constexpr Primitive<&Backend::add_at, kernels::add_at> add_at;
inline constexpr Primitive<&Backend::put_rows, kernels::put_rows> put_rows;
inline constexpr Primitive<&Backend::raise_rows, kernels::raise_rows> raise_rows;
inline constexpr Primitive<&Backend::repeated_positions, kernels::repeated_positions> repeated_positions;

inline constexpr Primitive<&Backend::reduce, kernels::reduce, fusion::reduce> reduce;
inline constexpr Primitive<&Backend::running_sums, kernels::running_sums> running_sums;
inline constexpr Primitive<&Backend::sorted_positions, kernels::sorted_positions> sorted_positions;
inline constexpr Primitive<&Backend::batched_product, kernels::batched_product> batched_product;
inline constexpr Primitive<&Backend::fourier_rows, kernels::fourier_rows> fourier_rows;

inline constexpr Primitive<&Backend::lu_solve, kernels::lu_solve> lu_solve;
inline constexpr Primitive<&Backend::triangular_solve, kernels::triangular_solve> triangular_solve;
inline constexpr Primitive<&Backend::log_determinant, kernels::log_determinant> log_determinant;
inline constexpr Primitive<&Backend::cholesky_factor, kernels::cholesky_factor> cholesky_factor;
inline constexpr Primitive<&Backend::qr_factors, kernels::qr_factors> qr_factors;
inline constexpr Primitive<&Backend::lu_factors, kernels::lu_factors> lu_factors;
inline constexpr Primitive<&Backend::general_eigen, kernels::general_eigen> general_eigen;
inline constexpr Primitive<&Backend::symmetric_eigen, kernels::symmetric_eigen> symmetric_eigen;
inline constexpr Primitive<&Backend::singular_factors, kernels::singular_factors> singular_factors;

inline constexpr Primitive<&Backend::draw_bernoulli, kernels::draw_bernoulli> draw_bernoulli;
inline constexpr Primitive<&Backend::draw_classes, kernels::draw_classes> draw_classes;

inline constexpr Primitive<&Backend::selected, kernels::selected> selected;
inline constexpr Primitive<&Backend::transposed, kernels::transposed, fusion::transposed> transposed;
inline constexpr Primitive<&Backend::diagonal_of, kernels::diagonal_of> diagonal_of;
inline constexpr Primitive<&Backend::add_into_slice, kernels::add_into_slice> add_into_slice;
inline constexpr Primitive<&Backend::gather_elements, kernels::gather_elements> gather_elements;
inline constexpr Primitive<&Backend::scatter_add_elements, kernels::scatter_add_elements> scatter_add_elements;
inline constexpr Primitive<&Backend::put_elements, kernels::put_elements> put_elements;
inline constexpr Primitive<&Backend::reversed, kernels::reversed> reversed;
inline constexpr Primitive<&Backend::first_position, kernels::first_position> first_position;
inline constexpr Primitive<&Backend::running_leaders, kernels::running_leaders> running_leaders;

inline constexpr Primitive<&Backend::weight_product, kernels::weight_product> weight_product;
inline constexpr Primitive<&Backend::add_transposed_product, kernels::add_transposed_product> add_transposed_product;

inline constexpr Primitive<&Backend::real_fourier_rows, kernels::real_fourier_rows> real_fourier_rows;
inline constexpr Primitive<&Backend::waves_of_rows, kernels::waves_of_rows> waves_of_rows;
inline constexpr Primitive<&Backend::softmax_rows, kernels::softmax_rows> softmax_rows;
inline constexpr Primitive<&Backend::log_softmax_rows, kernels::log_softmax_rows> log_softmax_rows;
inline constexpr Primitive<&Backend::softmax_rows_backward, kernels::softmax_rows_backward> softmax_rows_backward;
inline constexpr Primitive<&Backend::label_losses, kernels::label_losses> label_losses;
inline constexpr Primitive<&Backend::cross_entropy_backward, kernels::cross_entropy_backward> cross_entropy_backward;
inline constexpr Primitive<&Backend::normalize_rows, kernels::normalize_rows> normalize_rows;
inline constexpr Primitive<&Backend::normalize_rows_backward, kernels::normalize_rows_backward> normalize_rows_backward;
inline constexpr Primitive<&Backend::channel_means, kernels::channel_means> channel_means;

inline constexpr Primitive<&Backend::convolve, kernels::convolve> convolve;
inline constexpr Primitive<&Backend::convolve_to_input, kernels::convolve_to_input> convolve_to_input;
inline constexpr Primitive<&Backend::convolve_to_weight, kernels::convolve_to_weight> convolve_to_weight;
inline constexpr Primitive<&Backend::window_maxima, kernels::window_maxima> window_maxima;
inline constexpr Primitive<&Backend::read_winners, kernels::read_winners> read_winners;
inline constexpr Primitive<&Backend::add_to_winners, kernels::add_to_winners> add_to_winners;
// clang-format on

}  // namespace spool::detail::primitives
