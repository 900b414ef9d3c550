#pragma once

#include <spool/tensor/kernels/elements.hpp>

namespace spool::kernels {

enum class Heading : std::uint8_t { forward, back };

/// Carries a state along each line of a dense tensor. `start(line)` gives it, `step(state, offset,
/// position)` takes it over one element, and `finish(state, line)` gets it at the end. Several
/// lines go abreast, so that no step waits for the one before it.
template <Heading Way = Heading::forward>
[[gnu::flatten]] void scan_lines(const AroundAxes& axes, const auto& start, const auto& step,
                                 const auto& finish) {
  using State = decltype(start(Size{}));
  const Size size = axes.size, inner = axes.inner;
  const auto run = [&](State* states, auto count, Size first_line, Size first, Size apart) {
    for (Size k = 0; k < count; ++k) states[k] = start(first_line + k);
    for (Size i = 0; i < size; ++i) {
      const Size position = Way == Heading::forward ? i : size - 1 - i;
      for (Size k = 0; k < count; ++k)
        step(states[k], first + position * inner + k * apart, position);
    }
    for (Size k = 0; k < count; ++k) finish(states[k], first_line + k);
  };
  if (inner != 1) {
    const Scratch<State> states(inner);
    for (Size outer = 0; outer < axes.outer; ++outer)
      run(states.data(), inner, outer * inner, outer * size * inner, 1);
    return;
  }
  constexpr std::integral_constant<Size, 4> abreast;
  std::array<State, abreast> states;
  Size line = 0;
  for (; line + abreast <= axes.outer; line += abreast)
    run(states.data(), abreast, line, line * size, size);
  for (; line < axes.outer; ++line)
    run(states.data(), std::integral_constant<Size, 1>(), line, line * size, size);
}

/// For a scan that leaves nothing at the ends.
inline constexpr auto no_finish = [](const auto& /*state*/, Size /*line*/) {};

}  // namespace spool::kernels
