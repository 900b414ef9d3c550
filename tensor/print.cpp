#include <ostream>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/xtensor.hpp>

namespace spool {

std::ostream& operator<<(std::ostream& stream, const Tensor& x) {
  if (!x.defined()) return stream << "undefined";
  // xtensor leaves its own number format on the stream.
  const auto flags = stream.flags();
  const auto precision = stream.precision();
  const Tensor shown = detail::converted(x, detail::widened(x.dtype()));
  kernels::with_computed(shown.dtype(), [&]<class T>(T) { stream << as_xtensor<T>(shown); });
  stream.flags(flags);
  stream.precision(precision);
  return stream << ' ' << x.dtype() << x.shape() << (x.tracked() ? " tracked" : "");
}

}  // namespace spool
