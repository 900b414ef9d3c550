#pragma once

#include <memory>

#include <spool/tensor/kernels/fused/program.hpp>

/// Machine code for a run of arithmetic, which keeps its intermediate values in registers.
namespace spool::kernels::fused {

/// All that the code depends on. It has no size and no number, so those never ask for new code.
struct Routine {
  /// How an argument's elements follow each other along a row.
  enum class Access : std::uint8_t { contiguous, one_for_each_row, one_for_all };

  struct Instruction {
    auto operator<=>(const Instruction&) const = default;

    Operation operation;
    std::uint8_t arity;
    /// These count through the arguments, and then on through the instructions.
    std::array<std::uint16_t, 3> operands;
    /// The argument to which the result is written, if any.
    std::int16_t destination = -1;
  };

  /// This keeps its frame on the stack small.
  static constexpr std::size_t most_instructions = 96;
  /// A row has at least this many elements, which fill any register.
  static constexpr Size shortest_row = 16;

  auto operator<=>(const Routine&) const = default;

  DType dtype;
  Vector<Access> arguments;
  Vector<Instruction> instructions;
};

/// It moves each of `arguments` on by its `row_steps` after each row. Both sizes are in bytes.
using Generated = void(std::byte** arguments, const Size* row_steps, Size rows, Size row_length);

/// False on a processor without AVX2 and FMA, or once the system has refused executable memory.
bool generates_code();
/// From a bounded cache, if it is there. Null if the system refuses.
std::shared_ptr<Generated> code_for(const Routine& routine);
/// How many routines this process has generated.
Size generated_count();

}  // namespace spool::kernels::fused
