// What tools/spool_gdb.py reads, so that it works on a library without debug information.

#include <cstddef>
#include <sstream>

#include <spool/autograd/parameters/cell.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/primitives/backend.hpp>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace spool::detail {

struct Debugger {
  /// It holds no pointer, and so can be read before the program starts, and in a core dump.
  struct Field {
    char name[24];
    std::uint64_t offset;
  };

  static constexpr auto layout() {
    return std::to_array<Field>({
        {"Array.dtype", offsetof(Array, dtype)},
        {"Array.data", offsetof(Array, data)},
        {"Array.base", offsetof(Array, base)},
        {"Array.shape", offsetof(Array, shape)},
        {"Array.end", sizeof(Array)},
        {"Placement.strides", offsetof(Placement, strides)},
        {"Storage.device", offsetof(Storage, device)},
        {"Storage.kind", offsetof(Storage, kind)},
        {"Backend.name", offsetof(Backend, name_)},
        {"Entry.op", offsetof(Entry, op.text)},
        {"Entry.file", offsetof(Entry, op.location.file)},
        {"Entry.line", offsetof(Entry, op.location.line)},
        {"Cell.value", offsetof(Cell, value_)},
        {"Cell.shape", offsetof(Cell, shape_)},
        {"Cell.dtype", offsetof(Cell, dtype_)},
        {"Cell.device", offsetof(Cell, device_)},
        {"Cell.leaf", offsetof(Cell, identity_) + offsetof(Identity, leaf_)},
        {"", 0},
    });
  }
};

extern "C" {

extern const auto spool_layout = Debugger::layout();

/// As `<<` prints it. The text lasts until the next call.
const char* spool_print(const Tensor* x) {
  static auto& text = *new std::string;
  try {
    text = (std::ostringstream() << *x).str();
  } catch (const std::exception& error) {
    text = message_of(error);
  }
  return text.c_str();
}
}

}  // namespace spool::detail

#pragma GCC diagnostic pop
