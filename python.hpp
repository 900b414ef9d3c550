#pragma once

// In a pybind11 module, this lets a `spool::Tensor` be an argument or a result. An argument borrows
// the memory of a NumPy array, a PyTorch tensor, or anything else that has a buffer or speaks
// DLPack. A result shares its own: as a PyTorch tensor if some argument was one, and otherwise as a
// NumPy array.

#include <pybind11/pybind11.h>

#include <spool/spool.hpp>
#include <spool/tensor/dlpack.hpp>

namespace spool::detail::python {

namespace py = pybind11;

/// Of this thread's running calls: how many arguments are PyTorch's, and how many are read-only.
inline thread_local int torch_arguments = 0, read_only_arguments = 0;
/// The owners of the elements of their results so far.
inline thread_local std::vector<const Array*> results;

inline void when_the_call_ends(void (*undo)()) {
  const py::capsule reminder(undo);
  try {
    py::detail::loader_life_support::add_patient(reminder);
  } catch (const py::cast_error&) {  // NOLINT(bugprone-empty-catch): then no call is running.
  }
}

/// `value`, such that any thread may be the last to let go of it.
template <class T>
std::shared_ptr<T> under_gil(T value) {
  return {new T(std::move(value)), [](T* held) {
            if (Py_IsInitialized() == 0) return;
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

inline Tensor from_buffer(py::handle source) {
  if (py::hasattr(source, "mask") && py::hasattr(source, "filled"))
    throw py::type_error("spool would lose this array's mask; pass x.filled(value)");
  const auto buffer = under_gil(py::reinterpret_borrow<py::buffer>(source).request());
  if (buffer->readonly) {
    ++read_only_arguments;
    when_the_call_ends([] { --read_only_arguments; });
  }
  std::string_view format = buffer->format;
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  // In the order of the kinds.
  constexpr std::array<std::string_view, 4> letters{"?", "bhilqn", "BHILQN", "efd"};
  const auto* kind = std::ranges::find_if(letters, [&](std::string_view own) {
    return format.size() == 1 && own.find(format[0]) != std::string_view::npos;
  });
  if (kind == letters.end()) {
    throw py::type_error(
        "spool takes arrays of booleans, integers and real floats, in the machine's byte order, "
        "not of \"" +
        buffer->format + '"');
  }
  return borrow_foreign({buffer->ptr, static_cast<Foreign::Kind>(kind - letters.begin()),
                         static_cast<int>(buffer->itemsize), buffer->shape, buffer->strides},
                        buffer);
}

inline Tensor from_protocol(py::handle source) {
  const py::object capsule = source.attr("__dlpack__")();
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw py::error_already_set();
  // The capsule is left unconsumed, and so frees the tensor itself.
  using Kept = std::pair<std::shared_ptr<py::object>, DLManagedTensor>;
  auto* kept = new Kept(under_gil(capsule), *managed);
  kept->second.manager_ctx = kept;
  kept->second.deleter = [](DLManagedTensor* self) {
    delete static_cast<Kept*>(self->manager_ctx);
  };
  return from_dlpack(&kept->second);
}

/// None unless the program has imported it.
inline py::object torch_module() {
  return py::module_::import("sys").attr("modules").attr("get")("torch");
}

inline Tensor from_torch(py::handle source, const py::object& torch) {
  if (py::bool_(source.attr("requires_grad")) && py::bool_(torch.attr("is_grad_enabled")())) {
    throw py::value_error(
        "this tensor requires a gradient, which would not flow through spool; call the function "
        "from a torch.autograd.Function, or pass x.detach()");
  }
  ++torch_arguments;
  when_the_call_ends([] { --torch_arguments; });
  return from_protocol(source.attr("detach")().attr("resolve_neg")());
}

/// Python may write to a result, as PyTorch does to a gradient. So it is copied if it repeats
/// elements, shares them with another result, or may not be written.
inline Tensor as_result(const Tensor& x) {
  Tensor value = exportable("a result for Python", x);
  Array& array = array_of(value);
  // NumPy is told that it is read-only.
  if (array.is_borrowed() && torch_arguments == 0) return value;
  bool needs_copy = std::ranges::count(results, &array.owner()) > 0 ||
                    (array.is_borrowed() && read_only_arguments > 0);
  for (Size axis = 0; axis < value.rank(); ++axis)
    needs_copy |= value.size(axis) > 1 && array.strides()[axis] == 0;
  if (needs_copy) return exportable_copy(value);
  results.push_back(&array.owner());
  when_the_call_ends([] { results.pop_back(); });
  return value;
}

inline py::object to_torch(const Tensor& x) {
  const py::capsule capsule(to_dlpack(x), "dltensor", [](PyObject* self) {
    // Whoever takes the tensor renames the capsule.
    if (PyCapsule_IsValid(self, "dltensor") == 0) return;
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, "dltensor"));
    managed->deleter(managed);
  });
  return py::module_::import("torch.utils.dlpack").attr("from_dlpack")(capsule);
}

/// By the array interface, which every version of NumPy has. It has no bf16.
inline py::object to_numpy(const Tensor& x) {
  auto value = std::make_unique<Tensor>(
      exportable("a result for Python", x.dtype() == DType::bf16 ? to(x, DType::f32) : x));
  const Array& array = array_of(*value);
  const Size bytes = item_size(array.dtype);
  py::tuple shape(x.rank()), strides(x.rank());
  for (Size axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = array.shape[axis];
    strides[axis] = array.strides()[axis] * bytes;
  }
  const char* kind = is_floating(array.dtype) ? "<f" : array.dtype == DType::i64 ? "<i" : "|b";
  const py::dict description(
      py::arg("version") = 3, py::arg("shape") = shape, py::arg("strides") = strides,
      py::arg("typestr") = kind + std::to_string(bytes),
      py::arg("data") =
          py::make_tuple(reinterpret_cast<std::uintptr_t>(array.data), array.is_borrowed()));
  const py::capsule owner(value.release(), [](void* held) { delete static_cast<Tensor*>(held); });
  const py::object holder = py::module_::import("types").attr("SimpleNamespace")(
      py::arg("__array_interface__") = description, py::arg("owner") = owner);
  return py::module_::import("numpy").attr("asarray")(holder);
}

}  // namespace spool::detail::python

template <>
struct pybind11::detail::type_caster<spool::Tensor> {
  PYBIND11_TYPE_CASTER(spool::Tensor, const_name("Tensor"));

  /// None is an undefined tensor, either way.
  bool load(handle source, bool /*may_convert*/) {
    namespace bridge = spool::detail::python;
    if (source.is_none()) return true;
    if (const object torch = bridge::torch_module();
        !torch.is_none() && isinstance(source, torch.attr("Tensor"))) {
      value = bridge::from_torch(source, torch);
    } else if (PyObject_CheckBuffer(source.ptr()) != 0) {
      value = bridge::from_buffer(source);
    } else if (hasattr(source, "__dlpack__")) {
      value = bridge::from_protocol(source);
    }
    return value.defined();
  }

  static handle cast(const spool::Tensor& x, return_value_policy /*policy*/, handle /*parent*/) {
    namespace bridge = spool::detail::python;
    if (!x.defined()) return none().release();
    const spool::Tensor result = bridge::as_result(x);
    return (bridge::torch_arguments > 0 ? bridge::to_torch(result) : bridge::to_numpy(result))
        .release();
  }
};
