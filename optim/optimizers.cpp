#include <cmath>

#include <spool/optim/detail/in_place.hpp>
#include <spool/optim/detail/limits.hpp>
#include <spool/optim/optimizers.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::optim {

using detail::check_limits;
using detail::InPlace;
using detail::UpdateJob;

namespace {

SGDOptions checked(const SGDOptions& o) {
  check_limits("SGD", {{"lr", o.lr},
                       {"momentum", o.momentum},
                       {"dampening", o.dampening},
                       {"weight_decay", o.weight_decay}});
  if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
    detail::fail("SGD: nesterov needs a momentum, and no dampening");
  return o;
}

template <class Options>
  requires requires(Options o) { o.betas; }
Options checked(const Options& o) {
  check_limits(std::same_as<Options, AdamOptions> ? "Adam" : "AdamW",
               {{"lr", o.lr},
                {"betas[0]", o.betas[0], 1},
                {"betas[1]", o.betas[1], 1},
                {"eps", o.eps},
                {"weight_decay", o.weight_decay}});
  return o;
}

RMSpropOptions checked(const RMSpropOptions& o) {
  check_limits("RMSprop", {{"lr", o.lr},
                           {"alpha", o.alpha, 1},
                           {"eps", o.eps},
                           {"weight_decay", o.weight_decay},
                           {"momentum", o.momentum}});
  return o;
}

AdagradOptions checked(const AdagradOptions& o) {
  check_limits("Adagrad", {{"lr", o.lr},
                           {"lr_decay", o.lr_decay},
                           {"weight_decay", o.weight_decay},
                           {"initial_accumulator_value", o.initial_accumulator_value},
                           {"eps", o.eps}});
  return o;
}

void sgd(InPlace& update, const SGDOptions& o) {
  if (o.momentum == 0) {
    update.moves_without_gradient = o.weight_decay != 0;
    return update.apply([o](auto p, auto g) { return p - o.lr * (g + o.weight_decay * p); });
  }
  const double share = update.step() == 1 ? 1 : 1 - o.dampening;
  update.apply<0>([o, share](auto p, auto g, auto velocity) {
    g = g + o.weight_decay * p;
    velocity = o.momentum * velocity + share * g;
    return std::array{p - o.lr * (o.nesterov ? g + o.momentum * velocity : velocity), velocity};
  });
}

/// What Adam's two averages are short of, for having started at zero. Most of a model's parameters
/// have the same betas and steps as the one before, and a power takes as long as a small update.
struct StartingBias {
  void advance_to(const std::array<double, 2>& new_betas, Size new_step) {
    if (new_step == step && new_betas == betas) return;
    *this = {new_betas, new_step, 1 - std::pow(new_betas[0], new_step),
             std::sqrt(1 - std::pow(new_betas[1], new_step))};
  }

  std::array<double, 2> betas{};
  Size step = 0;
  double of_mean = 0, of_deviation = 0;
};

/// `o.weight_decay` joins the gradient, and the value is multiplied by `shrink`.
void adam(InPlace& update, const AdamOptions& o, double shrink, StartingBias& bias) {
  bias.advance_to(o.betas, update.step());
  const double rate = o.lr * bias.of_deviation / bias.of_mean,
               floor = update.kept_positive(o.eps * bias.of_deviation);
  const auto moments = [o](auto p, auto g, auto& mean, auto& variance) {
    g = g + o.weight_decay * p;
    mean = o.betas[0] * mean + (1 - o.betas[0]) * g;
    variance = o.betas[1] * variance + (1 - o.betas[1]) * g * g;
  };
  const auto stepped = [=](auto p, auto mean, auto variance) {
    return shrink * p - rate * mean / (sqrt(variance) + floor);
  };
  if (o.amsgrad) {
    return update.apply<0, 1, 2>([=](auto p, auto g, auto mean, auto variance, auto peak) {
      moments(p, g, mean, variance);
      peak = maximum(peak, variance);
      return std::array{stepped(p, mean, peak), mean, variance, peak};
    });
  }
  update.apply<0, 1>([=](auto p, auto g, auto mean, auto variance) {
    moments(p, g, mean, variance);
    return std::array{stepped(p, mean, variance), mean, variance};
  });
}

void rmsprop(InPlace& update, RMSpropOptions o) {
  o.eps = update.kept_positive(o.eps);
  const auto average = [o](auto old, auto latest) {
    return o.alpha * old + (1 - o.alpha) * latest;
  };
  if (o.momentum == 0 && !o.centered) {
    return update.apply<0>([=](auto p, auto g, auto squares) {
      g = g + o.weight_decay * p;
      squares = average(squares, g * g);
      return std::array{p - o.lr * g / (sqrt(squares) + o.eps), squares};
    });
  }
  update.apply<0, 1, 2>([=](auto p, auto g, auto squares, auto mean, auto velocity) {
    g = g + o.weight_decay * p;
    squares = average(squares, g * g);
    mean = o.centered ? average(mean, g) : 0;
    velocity = o.momentum * velocity + g / (sqrt(maximum(squares - mean * mean, 0)) + o.eps);
    return std::array{p - o.lr * velocity, squares, mean, velocity};
  });
}

void adagrad(InPlace& update, AdagradOptions o) {
  o.eps = update.kept_positive(o.eps);
  const double rate = o.lr / (1 + static_cast<double>(update.step() - 1) * o.lr_decay);
  const auto formula = [=](auto p, auto g, auto squares) {
    g = g + o.weight_decay * p;
    squares = squares + g * g;
    return std::array{p - rate * g / (sqrt(squares) + o.eps), squares};
  };
  update.moves_without_gradient = o.weight_decay != 0;
  update.apply<0>(formula, o.initial_accumulator_value);
}

}  // namespace

SGD::SGD(const SGDOptions& initial) : WithOptions("SGD", checked(initial)) {}

void SGD::apply(std::span<UpdateJob> jobs) {
  detail::update_in_place(
      jobs, [this](const UpdateJob& job) { return checked(options_for(job)); }, sgd);
}

Adam::Adam(const AdamOptions& initial) : WithOptions("Adam", checked(initial)) {}

void Adam::apply(std::span<UpdateJob> jobs) {
  StartingBias bias;
  detail::update_in_place(
      jobs, [this](const UpdateJob& job) { return checked(options_for(job)); },
      [&](InPlace& update, const AdamOptions& o) { adam(update, o, 1, bias); });
}

AdamW::AdamW(const AdamWOptions& initial) : WithOptions("AdamW", checked(initial)) {}

void AdamW::apply(std::span<UpdateJob> jobs) {
  StartingBias bias;
  detail::update_in_place(
      jobs, [this](const UpdateJob& job) { return checked(options_for(job)); },
      [&](InPlace& update, const AdamWOptions& o) {
        adam(update, {o.lr, o.betas, o.eps, 0, o.amsgrad}, 1 - o.lr * o.weight_decay, bias);
      });
}

RMSprop::RMSprop(const RMSpropOptions& initial) : WithOptions("RMSprop", checked(initial)) {}

void RMSprop::apply(std::span<UpdateJob> jobs) {
  detail::update_in_place(
      jobs, [this](const UpdateJob& job) { return checked(options_for(job)); }, rmsprop);
}

Adagrad::Adagrad(const AdagradOptions& initial) : WithOptions("Adagrad", checked(initial)) {}

void Adagrad::apply(std::span<UpdateJob> jobs) {
  detail::update_in_place(
      jobs, [this](const UpdateJob& job) { return checked(options_for(job)); }, adagrad);
}

}  // namespace spool::optim
