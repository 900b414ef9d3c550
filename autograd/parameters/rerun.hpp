#pragma once

#include <spool/autograd/parameters/overlay.hpp>
#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {

/// All that a function's result depends on, besides its arguments and the cells that it reads. As
/// constructed, they are this thread's.
struct ThreadState {
  Generator generator = default_generator();
  DType dtype = default_dtype();
  Device device = default_device();
  bool is_recording = !recorder.paused;
  Levels levels = OpenLevels::now();
  Allowances allowances = Allowances::now();
};

/// While it lives, this thread runs in given circumstances, on given values of the cells. It leaves
/// the cells and the thread as it found them.
class Rerun {
 public:
  /// `filter` gives the value of a cell that is not among `values`.
  explicit Rerun(const ThreadState& then, std::span<const Overlay::Reading> values = {},
                 Overlay::Filter filter = std::identity{})
      : cells(values, std::move(filter)),
        generator_(default_generator(), then.generator),
        dtype_(then.dtype),
        device_(then.device),
        paused_(recorder.paused, !then.is_recording),
        levels_(then.levels),
        allowances_(then.allowances) {}

  Overlay cells;

 private:
  Setting<Generator> generator_;
  DefaultDType dtype_;
  DefaultDevice device_;
  Setting<bool> paused_;
  OpenLevels levels_;
  WithAllowances allowances_;
  /// A forward pass keeps its denormals, even when a sweep runs it.
  FlushDenormals exact_{false};
};

}  // namespace spool::detail
