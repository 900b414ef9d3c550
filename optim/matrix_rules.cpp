#include <cfloat>

#include <spool/autograd/ops.hpp>
#include <spool/optim/detail/limits.hpp>
#include <spool/optim/matrix_rules.hpp>

namespace spool::optim {

using detail::check_limits;

namespace {

MuonOptions checked(const MuonOptions& o) {
  check_limits("Muon", {{"lr", o.lr},
                        {"weight_decay", o.weight_decay},
                        {"momentum", o.momentum, 1},
                        {"eps", o.eps},
                        {"ns_steps", 1.0 * o.ns_steps, 100}});
  return o;
}

AdafactorOptions checked(const AdafactorOptions& o) {
  check_limits("Adafactor", {{"lr", o.lr},
                             {"-beta2_decay", -o.beta2_decay},
                             {"eps1", o.eps1.value_or(0)},
                             {"eps2", o.eps2},
                             {"d - 1", o.d - 1},
                             {"weight_decay", o.weight_decay}});
  return o;
}

Tensor orthogonalized(const Tensor& matrix, const MuonOptions& o) {
  if (matrix.size(0) > matrix.size(1)) return transpose(orthogonalized(transpose(matrix), o));
  const auto [a, b, c] = o.ns_coefficients;
  Tensor x = matrix / clamp_min(vector_norm(matrix), o.eps);
  for (int step = 0; step < o.ns_steps; ++step) {
    const Tensor gram = matmul(x, transpose(x));
    x = a * x + matmul(b * gram + c * matmul(gram, gram), x);
  }
  return x;
}

Tensor root_mean_square(const Tensor& x) {
  return vector_norm(x) / std::sqrt(std::max<Size>(x.numel(), 1));
}

}  // namespace

Muon::Muon(const MuonOptions& initial) : Rule("Muon", checked(initial)) {}

void Muon::advance(const Update& u, const MuonOptions& own) const {
  const MuonOptions& o = checked(own);
  if (u.value.rank() < 2)
    detail::fail("Muon: a {} parameter is no matrix; with optim::Combined, give it to AdamW",
                 u.value.shape());
  Tensor& velocity = u.state[0];
  velocity = lerp(velocity, u.gradient, 1 - o.momentum);
  const Tensor step =
      orthogonalized(flatten(o.nesterov ? lerp(u.gradient, velocity, o.momentum) : velocity, 1), o);
  const double tallness =
      static_cast<double>(step.size(0)) / static_cast<double>(std::max<Size>(step.size(1), 1));
  u.value = (1 - o.lr * o.weight_decay) * u.value -
            o.lr * std::sqrt(std::max(1.0, tallness)) * reshape(step, u.value.shape());
}

Adafactor::Adafactor(const AdafactorOptions& initial) : Rule("Adafactor", checked(initial)) {}

void Adafactor::advance(const Update& u, const AdafactorOptions& own) const {
  const AdafactorOptions& o = checked(own);
  const bool is_f64 = u.value.dtype() == DType::f64;
  const double floor = std::max(o.eps1.value_or(is_f64 ? DBL_EPSILON : FLT_EPSILON),
                                is_f64 ? DBL_MIN : double{FLT_MIN});
  const auto averaged = [&](Tensor& old, const Tensor& latest) {
    if (u.step > 1 && old.shape() != latest.shape())
      detail::fail("Adafactor: a state of {} does not suit a {} parameter", old.shape(),
                   u.value.shape());
    return old = u.step == 1 ? latest : lerp(old, latest, std::pow(u.step, o.beta2_decay));
  };
  Tensor squares = square(u.gradient);
  if (squares.rank() < 2) {
    squares = averaged(u.state[0], squares);
    u.state[1] = {};
  } else {
    const Tensor rows = averaged(u.state[0], mean(squares, -1, {.keepdim = true}));
    squares = rows / clamp_min(mean(rows, -2, {.keepdim = true}), floor) *
              averaged(u.state[1], mean(squares, -2, {.keepdim = true}));
  }
  const Tensor step = u.gradient / clamp_min(sqrt(squares), floor);
  const Tensor size =
      clamp_min(root_mean_square(u.value), o.eps2) * std::min(o.lr, 1 / std::sqrt(u.step));
  u.value = (1 - o.lr * o.weight_decay) * u.value -
            size / clamp_min(root_mean_square(step) / o.d, 1) * step;
}

}  // namespace spool::optim
