#include <ostream>

#include <spool/tensor/kernels/elements.hpp>
#include <spool/tensor/xtensor.hpp>

namespace spool {
namespace {

/// Only a few elements of a large view are shown, so it is not packed.
template <class T>
auto strided(const Tensor& x) {
  const detail::Strides steps = detail::array_of(x).strides();
  return xt::adapt(detail::elements<T>(x), static_cast<std::size_t>(x.numel()), xt::no_ownership(),
                   detail::XtensorShape(x.shape().begin(), x.shape().end()),
                   xt::get_strides_t<detail::XtensorShape>(steps.begin(), steps.end()));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Tensor& x) {
  if (!x.defined()) return stream << "undefined";
  detail::refuse_batched("printing", x);
  // xtensor leaves its own number format on the stream.
  const auto flags = stream.flags();
  const auto precision = stream.precision();
  const Tensor shown =
      detail::converted(detail::moved(x, Device::cpu()), detail::widened(x.dtype()));
  kernels::with_computed(shown.dtype(), [&]<class T>(T) { stream << strided<T>(shown); });
  stream.flags(flags);
  stream.precision(precision);
  return stream << ' ' << x.dtype() << x.shape() << (x.tracked() ? " tracked" : "");
}

}  // namespace spool
