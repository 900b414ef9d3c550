#include <cmath>

#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool {

using detail::AtLeast;
using detail::Promoted;

namespace {

Tensor compare(const OpName& op, const Operand& a, const Operand& b, auto relation) {
  const Promoted both(op.text, a, b, AtLeast::integer);
  return record(op, primitives::with_number(both.a().dtype(), [&]<class T>(T) {
                  return primitives::map_elements<bool, T, T>(relation, both.a(), both.b());
                }));
}

Tensor connect(const OpName& op, const Tensor& a, const Tensor& b, auto connective) {
  detail::checked_broadcast(op.text, a.shape(), b.shape());
  // The compiler vectorises bytes, but not bools.
  return record(op, primitives::map_elements<bool, std::uint8_t, std::uint8_t>(
                        connective, detail::converted(a, DType::boolean),
                        detail::converted(b, DType::boolean)));
}

Tensor classify(const OpName& op, const Tensor& x, auto property) {
  const Tensor numbers = detail::as_number(x);
  return record(op, primitives::with_number(numbers.dtype(), [&]<class T>(T) {
                  return primitives::map_elements<bool, T>(property, numbers);
                }));
}

constexpr auto choose = []<class Condition>(Condition holds, auto x, auto y) {
  if constexpr (std::integral<Condition>) {
    return holds != 0 ? x : y;
  } else {
    return where(holds, x, y);
  }
};

}  // namespace

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", a, b, std::equal_to{}); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", a, b, std::not_equal_to{}); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", a, b, std::less{}); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", a, b, std::less_equal{}); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", b, a, std::less{}); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", b, a, std::less_equal{}); }

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return connect("logical_and", a, b, std::bit_and{});
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return connect("logical_or", a, b, std::bit_or{});
}
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return connect("logical_xor", a, b, std::bit_xor{});
}
Tensor logical_not(const Tensor& x) {
  return record("logical_not",
                primitives::map_elements<bool, std::uint8_t>([](auto holds) { return 1 - holds; },
                                                             detail::converted(x, DType::boolean)));
}

Tensor isnan(const Tensor& x) {
  return classify("isnan", x, [](auto value) {
    using std::isnan;
    return isnan(value);
  });
}
Tensor isinf(const Tensor& x) {
  return classify("isinf", x, [](auto value) {
    using std::isinf;
    return isinf(value);
  });
}
Tensor isfinite(const Tensor& x) {
  return classify("isfinite", x, [](auto value) {
    using std::isfinite;
    return isfinite(value);
  });
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  detail::require_boolean("where", condition);
  const Promoted both("where", a, b, AtLeast::boolean);
  detail::checked_broadcast("where", condition.shape(),
                            detail::checked_broadcast("where", both.a().shape(), both.b().shape()));
  Tensor value = primitives::with_computed(both.a().dtype(), [&]<class T>(T) {
    // The compiler vectorises a choice on a byte, but not on a bool.
    return primitives::map_elements<T, std::uint8_t, T, T>(choose, condition, both.a(), both.b());
  });
  const Tensor kept = detail::kept_selector(condition);
  return detail::record_pointwise(
      "where", std::move(value),
      wrt(both.a(), [kept](const Tensor& dy) { return where(kept, dy, 0); }),
      wrt(both.b(), [kept](const Tensor& dy) { return where(kept, 0, dy); }));
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  detail::require_boolean("masked_fill", mask);
  detail::checked_broadcast("masked_fill", x.shape(), mask.shape());
  return where(mask, value, x);
}

}  // namespace spool
