// Mistakes that must not compile, since they would lose a gradient or a parameter in silence. CTest
// switches on each in turn, and looks for its message.

#include <spool/spool.hpp>

using namespace spool;

#if defined(MUTABLE_VISIT)
struct Layer {
  void visit(nn::Visitor&) {}
  Tensor operator()(const Tensor& x) const { return x; }
};
const nn::Sequential model{Layer{}, tanh};

#elif defined(MUTABLE_CALL)
const nn::Sequential model{[calls = 0](const Tensor& x) mutable { return ++calls * x; }, tanh};

#elif defined(TENSOR_FIELD)
struct Layer {
  Tensor weight;
  SPOOL_FIELDS(weight)
};

#elif defined(SPAN_INPUT)
const auto result = gradcheck([](std::span<Tensor> xs) { return xs[0]; }, std::span<Tensor>());

#elif defined(OPAQUE_RESULT)
struct Hidden {
  explicit Hidden(const Tensor& x) : value(x) {}
  Tensor value;
};
const auto result = checkpoint([](const Tensor& x) { return Hidden(x); }, ones({}));
#endif
