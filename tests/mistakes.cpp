// Mistakes that must not compile, and must say why. CTest switches on each in turn, and looks for
// its message.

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

#elif defined(NUMBER_IN_EXAMPLE)
#include <spool/train/loader.hpp>
Batches batches(4, 2);
const Loader loader(batches, [](Size index) { return std::pair(ones({2}), index); });

#elif defined(OPAQUE_RESULT)
struct Hidden {
  explicit Hidden(const Tensor& x) : value(x) {}
  Tensor value;
};
const auto result = checkpoint([](const Tensor& x) { return Hidden(x); }, ones({}));

#elif defined(ELEMENT_ASSIGNED)
void clear(Tensor& x) { x[0] = 1; }

#elif defined(ELEMENT_ADDED_TO)
void bump(Tensor& x) { x[0] += 1; }

#elif defined(PARAMETER_ASSIGNED)
void clear(Parameter& weight) { weight = zeros({2}); }

#elif defined(PARAMETER_STEPPED)
void descend(Parameter& weight, const Tensor& step) { weight -= step; }

#elif defined(UNCALLABLE_IN_GRADCHECK)
const auto result = gradcheck(nn::Linear(2, 2), ones({2}), ones({2}));

#elif defined(UNCALLABLE_IN_CROSSCHECK)
const auto result = crosscheck(softmax, ones({2}));

#elif defined(UNCALLABLE_IN_VMAP)
const auto result = vmap(nn::Linear(2, 2))(ones({2}), 3);

#elif defined(UNCALLABLE_IN_VJP)
const auto result = vjp(nn::Linear(2, 2), ones({2}), ones({2}));

#elif defined(UNCALLABLE_IN_PER_EXAMPLE)
const auto result = per_example_gradients([](Tensor& x) { return x; }, ones({2}));

#elif defined(UNCALLABLE_IN_CHECKPOINT)
const auto result = checkpoint(nn::Linear(2, 2), ones({2}), ones({2}));

#elif defined(NO_RESULT)
const auto result = gradcheck([](const Tensor& x) { exp(x); }, ones({2}));
#endif
