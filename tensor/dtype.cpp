#include <ostream>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/dtype.hpp>

namespace spool {
namespace {

constinit thread_local DType current_default = DType::f32;
constinit thread_local detail::Override<DType>* latest_dtype_guard = nullptr;

}  // namespace

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::i64: return "i64";
    case DType::boolean: return "boolean";
    case DType::bf16: return "bf16";
    case DType::f16: return "f16";
  }
  return "no dtype";
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

DType default_dtype() { return current_default; }

DefaultDType::DefaultDType(DType dtype) : override_(current_default, latest_dtype_guard, dtype) {
  if (detail::is_narrow(dtype)) {
    detail::fail("DefaultDType: {} is only for storage; give it to a layer's options, or to nn::to",
                 dtype);
  }
  detail::require_floating("DefaultDType", dtype);
}

DefaultDType::~DefaultDType() = default;

}  // namespace spool
