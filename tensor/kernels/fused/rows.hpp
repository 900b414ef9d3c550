#pragma once

#include <spool/tensor/kernels/fused/program.hpp>

/// The compiled loop for each single operation. They are made of the same functions as the kernels
/// of the ops, and so give the same bits.
namespace spool::kernels::fused {

/// `rows` are the result, and then the operands. Each has `count` contiguous elements.
using RowKernel = void (*)(Size count, std::byte* const* rows);

/// The result may be one of the operands. `log_gamma` has its order as a second one.
RowKernel row_kernel(Operation operation, DType dtype);
RowKernel conversion_kernel(const Value& from, const Value& to);
/// Combines the operand into the result.
RowKernel combining_kernel(Reducer reducer, DType dtype);
/// Adds an operand of f32 to a result of f64, and clears it.
void carry_row(Size count, std::byte* const* rows);

/// The bytes of the registers that these loops use, or 0 if they round `fma` twice.
Size register_bytes_with_fma();

}  // namespace spool::kernels::fused
