#include <xxhash.h>

#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/loans.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

std::uint64_t checksum_of(const Tensor& x) {
  const Array& owner = array_of(x).owner();
  // A transposed matrix need not be put in order first.
  const Tensor dense = x.numel() < owner.numel ? packed(x) : Tensor();
  const Array& array = dense.defined() ? array_of(dense) : owner;
  return XXH3_64bits(array.data, array.numel * item_size(array.dtype));
}

}  // namespace

void guard_loans(const OpName& op, std::span<Tensor> results, Inputs inputs) {
  std::vector<std::pair<Tensor, std::uint64_t>> loans;
  for (const Tensor* input : inputs) {
    if (!input->defined()) continue;
    const Tensor all = value_of(all_examples(*input));
    if (array_of(all).is_borrowed()) loans.emplace_back(all, checksum_of(all));
  }
  if (loans.empty()) return;
  const auto check = [loans](const Tensor& dy) {
    const Setting same_reading(has_read_elements, has_read_elements);
    if (std::ranges::all_of(
            loans, [](const auto& loan) { return checksum_of(loan.first) == loan.second; }))
      return dy;
    fail("the borrowed memory that it read has changed since; give it a copy, such as 1 * x");
  };
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  for (Tensor& y : results) {
    if (y.tracked() && entry_of(y)->kind != Entry::Kind::carrier && !array_of(y).is_borrowed())
      y = record(op, y, wrt(y, check, [](const Tensor& dx) { return dx; }));
  }
}

}  // namespace spool::detail
