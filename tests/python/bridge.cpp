// A module through which bridge.py looks at what crosses to C++ and back.

#include <pybind11/stl.h>

#include <spool/python.hpp>

using namespace spool;

PYBIND11_MODULE(bridge_module, module) {
  module.def("same", [](const Tensor& x) { return x; });
  module.def("plus", [](const Tensor& x, const Tensor& y) { return x + y; });
  module.def("joined", [](const std::vector<Tensor>& parts) { return cat(parts); });
  module.def("with_address", [](const Tensor& x) {
    const Tensor y = 2 * x;
    return std::pair(y, reinterpret_cast<std::uintptr_t>(as_span<float>(y).data()));
  });
  module.def("first", [](const Tensor& x, const Tensor&) { return x; });
  module.def("twice", [](const Tensor& x) { return std::vector(2, 2 * x); });
  module.def("spread", [](const Tensor& x) { return broadcast_to(sum(x), {3}); });
  module.def("weight", [weight = Parameter(ones({2}))] { return weight.value(); });
}
