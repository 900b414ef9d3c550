#include <fmt/ranges.h>

#include <spool/tensor/io/detail/pickled_tensors.hpp>

namespace spool::detail {
namespace {

using pickle::elements_of;
using pickle::Object;
using pickle::text_of;
using pickle::Value;

constexpr std::size_t deepest_nesting = 100;

struct TorchType {
  std::string_view storage, dtype;
  Encoding encoding;
};

const TorchType* torch_type(std::string_view name) {
  using enum Encoding::Kind;
  static constexpr std::array<TorchType, 13> types{
      {{"FloatStorage", "float32", {ieee_float, 4}},
       {"DoubleStorage", "float64", {ieee_float, 8}},
       {"HalfStorage", "float16", {ieee_float, 2}},
       {"BFloat16Storage", "bfloat16", {brain_float, 2}},
       {"LongStorage", "int64", {signed_integer, 8}},
       {"IntStorage", "int32", {signed_integer, 4}},
       {"ShortStorage", "int16", {signed_integer, 2}},
       {"CharStorage", "int8", {signed_integer, 1}},
       {"ByteStorage", "uint8", {unsigned_integer, 1}},
       {"BoolStorage", "bool", {boolean, 1}},
       {"uint16", "uint16", {unsigned_integer, 2}},
       {"uint32", "uint32", {unsigned_integer, 4}},
       {"uint64", "uint64", {unsigned_integer, 8}}}};
  const auto* found = std::ranges::find_if(
      types, [&](const TorchType& type) { return type.storage == name || type.dtype == name; });
  return found == types.end() ? nullptr : found;
}

/// Of a class, a function or a dtype, without its module.
std::string_view last_name(const Value& value) {
  const std::string_view name = text_of(value, Object::Kind::name);
  return name.substr(name.rfind('.') + 1);
}

Shape shape_in(const Value& list) {
  Shape sizes;
  for (const Value& size : elements_of(list)) sizes.push_back(size.integer());
  return sizes;
}

/// From the arguments of `_rebuild_tensor` and its later versions.
PickledTensor described_by(std::span<const Value> arguments, bool names_dtype) {
  if (arguments.size() < (names_dtype ? 7 : 4)) fail("it has too few parts to be a tensor");
  const PickledStorage storage = PickledStorage::of(arguments[0]);
  const std::string dtype(names_dtype ? last_name(arguments[6]) : storage.dtype);
  const TorchType* type = torch_type(dtype);
  if (type == nullptr) return {fmt::format("its dtype is {}, which spool does not read", dtype)};
  PickledTensor x{{},
                  storage.key,
                  type->encoding,
                  storage.count * storage.item_bytes() / type->encoding.bytes,
                  arguments[1].integer(),
                  shape_in(arguments[2]),
                  shape_in(arguments[3])};
  bool overflows = __builtin_add_overflow(x.offset, storage.start, &x.offset) ||
                   x.shape.size() != x.strides.size();
  Size last = x.offset;
  for (Size axis = 0, reach = 0; axis < x.shape.size() && !overflows; ++axis) {
    overflows = x.strides[axis] < 0 ||
                __builtin_mul_overflow(x.shape[axis] - 1, x.strides[axis], &reach) ||
                __builtin_add_overflow(last, reach, &last);
  }
  if (overflows || x.offset < 0 || (x.shape.numel() > 0 && last >= x.storage_size)) {
    fail("its shape {} and strides {}, from element {}, do not fit a storage of {}", x.shape,
         x.strides, x.offset, x.storage_size);
  }
  if (const Object* flags = arguments.back().object;
      flags != nullptr && arguments.size() > (names_dtype ? 7 : 6)) {
    for (std::size_t k = 0; k < flags->items.size(); k += 2)
      x.is_negated |= text_of(flags->items[k]) == "neg" && flags->items[k + 1].number == 1;
  }
  return x;
}

/// An attribute of an object, or else nothing.
Value attribute_of(const Object& object, std::string_view name) {
  const Object* state = object.parts.size() > 2 ? object.parts[2].object : nullptr;
  for (std::size_t k = 0; state != nullptr && k < std::min<std::size_t>(state->items.size(), 512);
       k += 2) {
    if (text_of(state->items[k]) == name) return state->items[k + 1];
  }
  return {};
}

class TensorSearch {
 public:
  /// An object may be met by many ways, which a few opcodes can multiply without end.
  explicit TensorSearch(Size size) : visits_left_(4 * size + 1'000'000) {}

  void visit(const Value& value) {
    if (--visits_left_ < 0) fail("its objects hold each other too many times over");
    const Object* object = value.object;
    if (object == nullptr || object->kind == Object::Kind::text ||
        std::ranges::count(open_, object) > 0)
      return;
    if (open_.size() == deepest_nesting)
      fail("its objects are nested more than {} deep", deepest_nesting);
    open_.push_back(object);
    for (std::size_t k = 0; k < object->items.size(); k += 2)
      visit_at(object->items[k], static_cast<Size>(k / 2), object->items[k + 1]);
    for (Size position = 0; const Value& element : elements_of(value))
      visit_at({}, position++, element);
    if (object->kind == Object::Kind::call) visit_call(*object);
    open_.pop_back();
  }

  std::map<std::string, PickledTensor> found;

 private:
  /// Its position stands in for a key that is neither a string nor an integer.
  void visit_at(const Value& key, Size position, const Value& value) {
    const bool is_name =
        key.number || (key.object != nullptr && key.object->kind == Object::Kind::text);
    path_.push_back(is_name ? key : Value{nullptr, position});
    visit(value);
    path_.pop_back();
  }

  void visit_call(const Object& call) {
    Value function = call.parts[0];
    std::span<const Value> arguments = elements_of(call.parts[1]);
    // A subclass of Tensor, or one with attributes.
    if (last_name(function) == "_rebuild_from_type_v2" && arguments.size() > 2) {
      function = arguments[0];
      arguments = elements_of(arguments[2]);
    }
    const std::string_view name = last_name(function);
    if (text_of(function, Object::Kind::name).starts_with("torch.") &&
        name.starts_with("_rebuild_"))
      return visit_tensor(name, arguments);
    if (name == "OrderedDict" && arguments.size() == 1) {
      // Python 2 gave it a list of pairs.
      for (Size position = 0; const Value& pair : elements_of(arguments[0])) {
        const auto both = elements_of(pair);
        both.size() == 2 ? visit_at(both[0], position++, both[1]) : visit({});
      }
    }
    // A whole module has the names of its state_dict.
    if (attribute_of(call, "_modules").object != nullptr) {
      for (const char* part : {"_parameters", "_buffers", "_modules"})
        visit(attribute_of(call, part));
      return;
    }
    // As a named tuple's fields, and a dataclass's.
    if (name != "OrderedDict") visit(call.parts[1]);
    if (call.parts.size() > 2) visit(call.parts[2]);
  }

  void visit_tensor(std::string_view function, std::span<const Value> arguments) {
    if (function.starts_with("_rebuild_parameter") ||
        function == "_rebuild_device_tensor_from_cpu_tensor")
      return visit(arguments.empty() ? Value() : arguments[0]);
    const std::string name = dotted_path();
    const PickledTensor x = naming(name, [&]() -> PickledTensor {
      if (function == "_rebuild_tensor" || function.starts_with("_rebuild_tensor_v"))
        return described_by(arguments, function == "_rebuild_tensor_v3");
      return {
          fmt::format("it is a tensor of a kind that spool does not read, made by {}", function)};
    });
    if (!found.emplace(name, x).second) fail("two of its tensors would both be named {}", name);
  }

  std::string dotted_path() {
    std::vector<std::string> keys;
    for (const Value& key : path_) {
      keys.push_back(key.number ? std::to_string(*key.number) : key.object->text);
      name_bytes_ += keys.back().size() + 1;
    }
    if (name_bytes_ > largest_header)
      fail("its tensors' names are past the limit of {} MiB", largest_header >> 20);
    return fmt::format("{}", fmt::join(keys, "."));
  }

  Size visits_left_;
  std::size_t name_bytes_ = 0;
  std::vector<const Object*> open_;
  std::vector<Value> path_;
};

}  // namespace

PickledStorage PickledStorage::of(const Value& reference) {
  const bool is_persistent =
      reference.object != nullptr && reference.object->kind == Object::Kind::persistent;
  const auto parts = elements_of(is_persistent ? reference.object->parts[0] : Value());
  if (parts.size() < 5 || text_of(parts[0]) != "storage") fail("it does not name its storage");
  // The fourth part is the device that it was on, which makes no difference.
  PickledStorage storage{std::string(text_of(parts[2])), std::string(last_name(parts[1])),
                         parts[4].integer()};
  if (storage.count < 0 || storage.count > Size{1} << 56)
    fail("its storage claims {} elements", storage.count);
  if (const auto view = elements_of(parts.size() > 5 ? parts[5] : Value()); view.size() == 3)
    storage.start = view[1].integer();
  return storage;
}

Size PickledStorage::item_bytes() const {
  if (const TorchType* type = torch_type(dtype)) return type->encoding.bytes;
  if (dtype.starts_with("Complex")) return dtype == "ComplexDoubleStorage" ? 16 : 8;
  return dtype == "QInt32Storage" ? 4 : 1;
}

std::map<std::string, PickledTensor> tensors_in_pickle(const Value& root, Size size) {
  TensorSearch search(size);
  search.visit(root);
  return std::move(search.found);
}

}  // namespace spool::detail
