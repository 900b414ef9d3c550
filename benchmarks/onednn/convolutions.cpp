// Times a convolution and its two gradients beside oneDNN 2's, which get the layouts that they ask
// for and are not charged for converting to them.

#include <cstring>

#include <dnnl.hpp>
#include <fmt/format.h>

#include <spool/spool.hpp>

#include "../timing.hpp"

using namespace spool;

namespace {

struct Layer {
  Size batch, in, out, side, kernel, stride, groups = 1;
};

Step with_spool(const Layer& l) {
  const Tensor x = track(permute(randn({l.batch, l.side, l.side, l.in}), {0, 3, 1, 2}));
  const Parameter weight(randn({l.out, l.in / l.groups, l.kernel, l.kernel}));
  const ConvOptions options{.stride = l.stride, .padding = l.kernel / 2, .groups = l.groups};
  const Tensor dy = detach(conv2d(x, weight, {}, options));
  return [=] { backward(conv2d(x, weight, {}, options), {.seed = dy}); };
}

Step with_onednn(const Layer& l) {
  using namespace dnnl;
  const engine cpu(engine::kind::cpu, 0);
  const auto any = [](const memory::dims& dims) {
    return memory::desc(dims, memory::data_type::f32, memory::format_tag::any);
  };
  const auto zeroed = [&](const memory::desc& layout) {
    const memory block(layout, cpu);
    std::memset(block.get_data_handle(), 0, layout.get_size());
    return block;
  };
  const Size side = (l.side - 1) / l.stride + 1;
  memory::dims filters{l.out / l.groups, l.in / l.groups, l.kernel, l.kernel};
  if (l.groups > 1) filters.insert(filters.begin(), l.groups);
  const memory::desc x = any({l.batch, l.in, l.side, l.side}), w = any(filters),
                     y = any({l.batch, l.out, side, side});
  const memory::dims stride(2, l.stride), pad(2, l.kernel / 2);
  const algorithm best = algorithm::convolution_auto;
  const convolution_forward::primitive_desc f(
      {prop_kind::forward_training, best, x, w, y, stride, pad, pad}, cpu);
  const convolution_backward_data::primitive_desc d({best, x, w, y, stride, pad, pad}, cpu, f);
  const convolution_backward_weights::primitive_desc g({best, x, w, y, stride, pad, pad}, cpu, f);
  const std::vector<std::pair<primitive, std::unordered_map<int, memory>>> calls{
      {convolution_forward(f),
       {{DNNL_ARG_SRC, zeroed(f.src_desc())},
        {DNNL_ARG_WEIGHTS, zeroed(f.weights_desc())},
        {DNNL_ARG_DST, zeroed(f.dst_desc())}}},
      {convolution_backward_data(d),
       {{DNNL_ARG_DIFF_DST, zeroed(d.diff_dst_desc())},
        {DNNL_ARG_WEIGHTS, zeroed(d.weights_desc())},
        {DNNL_ARG_DIFF_SRC, zeroed(d.diff_src_desc())}}},
      {convolution_backward_weights(g),
       {{DNNL_ARG_SRC, zeroed(g.src_desc())},
        {DNNL_ARG_DIFF_DST, zeroed(g.diff_dst_desc())},
        {DNNL_ARG_DIFF_WEIGHTS, zeroed(g.diff_weights_desc())}}}};
  return [cpu, calls, queue = stream(cpu)]() mutable {
    for (const auto& [call, arguments] : calls) call.execute(queue, arguments);
    queue.wait();
  };
}

}  // namespace

int main() {
  fmt::print("| input | filters | spool, µs | oneDNN, µs | ratio |\n|---|---|--:|--:|--:|\n");
  for (const Layer& l : std::vector<Layer>{{8, 3, 64, 224, 7, 2},
                                           {8, 64, 64, 56, 3, 1},
                                           {8, 128, 256, 28, 3, 2},
                                           {8, 256, 256, 14, 3, 1},
                                           {8, 512, 512, 7, 3, 1},
                                           {1, 64, 64, 56, 3, 1},
                                           {1, 512, 512, 7, 3, 1},
                                           {8, 32, 192, 28, 1, 1},
                                           {8, 192, 192, 28, 3, 1, 192}}) {
    const Step ours = with_spool(l), theirs = with_onednn(l);
    double own = HUGE_VAL, other = HUGE_VAL;
    for (int round = 0; round < 3; ++round) {
      own = std::min(own, fastest_microseconds(ours));
      other = std::min(other, fastest_microseconds(theirs));
    }
    fmt::print("| [{0}, {1}, {2}, {2}] | [{3}, {4}, {5}, {5}], stride {6} ", l.batch, l.in, l.side,
               l.out, l.in / l.groups, l.kernel, l.stride);
    fmt::print("| {:.0f} | {:.0f} | {:.2f} |\n", own, other, other / own);
  }
}
