// Prints "name microseconds" for single ops at usual sizes, forward and back, on one thread.
// ops.py runs it beside PyTorch.

#include <fmt/format.h>

#include <spool/spool.hpp>

#include "timing.hpp"

using namespace spool;

namespace {

Tensor input(const Shape& shape) { return track(0.1 + 0.8 * rand(shape)); }

void report(std::string_view name, const std::function<Tensor()>& op) {
  const Tensor first = op(), seed = first.tracked() ? randn(first.shape()) : Tensor();
  const auto step = [&] {
    if (const Tensor y = computed(op()); y.tracked()) backward(y, {.seed = seed});
  };
  fmt::print("{} {:.1f}\n", name, fastest_microseconds(step));
}

}  // namespace

#define TIME(name, ...) report(#name, [&] { return __VA_ARGS__; })

int main() {
  set_num_threads(1);
  const Tensor x = input({256, 1024}), y = input({256, 1024}), image = input({8, 16, 32, 32}),
               volume = input({2, 8, 16, 16, 16});
  const Tensor signal = input({4, 32, 1024}), filter = input({32, 1024}),
               prime = input({128, 1009});
  TIME(fft_convolution,
       slice(fft::irfft(fft::rfft(signal, {.n = 2048}) * fft::rfft(filter, {.n = 2048})), -1, 0,
             1024));
  TIME(fft_of_a_prime, fft::rfft(prime).real);

  const Tensor nodes = input({5000, 4, 16}), left = input({4, 16}), right = input({4, 16});
  const Tensor from = randint(5000, {50'000}), into = randint(5000, {50'000});
  const auto graph_attention = [&] {
    const Tensor scores =
        leaky_relu(sum(nodes * left, -1)[from] + sum(nodes * right, -1)[into], 0.2);
    return index_add(zeros_like(nodes), 0, into,
                     unsqueeze(segment_softmax(scores, into, 5000), -1) * nodes[from]);
  };
  report("graph_attention", graph_attention);
  const Tensor places = randint(256, {256, 1024}), points = input({512, 64}),
               sorted = sort(rand({1000})).values;
  TIME(scatter, scatter(x, 0, places, y));
  TIME(scatter_reduce, scatter_reduce(x, 0, places, y, ScatterReduction::amax));
  TIME(cdist, cdist(points, points + 1));
  TIME(cosine_similarity, cosine_similarity(x, y));
  TIME(searchsorted, searchsorted(sorted, x));

  const Tensor grid = input({8, 32, 32, 2}), cubes = input({8, 8, 3, 3, 3});
  TIME(interpolate_nearest, interpolate(image, {.scale_factor = {2}}));
  TIME(interpolate_bilinear,
       interpolate(image, {.scale_factor = {2}, .mode = Interpolation::bilinear}));
  TIME(grid_sample, grid_sample(image, grid));
  TIME(adaptive_avg_pool2d, adaptive_avg_pool2d(image, 7));
  TIME(adaptive_max_pool2d, adaptive_max_pool2d(image, 7));
  TIME(pad, pad(image, {2, 2, 2, 2}, PadMode::reflect));
  TIME(unfold, unfold(x, 1, 16, 8));
  TIME(pixel_shuffle, pixel_shuffle(image, 2));
  TIME(conv3d, conv3d(volume, cubes, {}, {.padding = 1}));
  TIME(conv_transpose3d, conv_transpose3d(volume, cubes));
  TIME(max_pool3d, max_pool3d(volume, 2));
  TIME(avg_pool3d, avg_pool3d(volume, 2));

  const Tensor frames = input({100, 32, 30}), labels = randint(1, 30, {32, 20}),
               square = input({64, 64}), vectors = input({50'000, 3});
  const Tensor factor = track(tril(detach(square)) + 8 * eye(64)), small = input({16, 16});
  TIME(ctc_loss, ctc_loss(log_softmax(frames), labels, full({32}, 100, DType::i64),
                          full({32}, 20, DType::i64)));
  TIME(logcumsumexp, logcumsumexp(x, 1));
  TIME(cummax, cummax(x, 1).values);
  TIME(median, median(x, 1));
  TIME(quantile, quantile(x, 0.3, 1));
  TIME(matrix_exp, linalg::matrix_exp(square));
  TIME(cholesky_solve, linalg::cholesky_solve(square, factor));
  TIME(kron, kron(square, small));
  TIME(cross, cross(vectors, vectors + 1));
  TIME(asinh, asinh(x));
  TIME(erfinv, erfinv(x));
  TIME(log2, log2(x));
  TIME(hypot, hypot(x, y));
  TIME(xlogy, xlogy(x, y));
  TIME(remainder, x % y);
  TIME(gamma_rsample, distributions::Gamma(4 * points, 1).rsample());
}
