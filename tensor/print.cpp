#include <ostream>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/xtensor.hpp>

namespace spool {

std::ostream& operator<<(std::ostream& stream, const Tensor& x) {
  if (!x.defined()) return stream << "undefined";
  // xtensor leaves its own number format on the stream.
  const auto flags = stream.flags();
  const auto precision = stream.precision();
  kernels::with_element(x.dtype(), [&]<class T>(T) { stream << as_xtensor<T>(x); });
  stream.flags(flags);
  stream.precision(precision);
  return stream << ' ' << x.dtype() << x.shape() << (x.tracked() ? " tracked" : "");
}

}  // namespace spool
