#include <algorithm>
#include <cmath>

#include <spool/autograd/parameters/cell.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {

constinit thread_local bool skips_initializers = false;

const Cell* Origin::scale_source() const {
  const Cell* source = scaled_like.get();
  while (source != nullptr && source->ties.successor) source = source->ties.successor.get();
  return source;
}

Tensor Origin::draw(const Shape& shape, DType dtype) const {
  const NoGrad no_grad;
  const auto once_for_all = OpenLevels::none();
  Tensor drawn = initializer(shape, dtype);
  if (drawn.shape() != shape)
    fail("an initializer was asked for the shape {} but gave {}", shape, drawn.shape());
  const Cell* source = scale_source();
  if (source == nullptr || source->pending()) return drawn;
  return primitives::divided(converted(drawn, widened(drawn.dtype())),
                             std::sqrt(std::max<Size>(fan_in(source->shape()), 1)));
}

std::shared_ptr<Cell> Cell::substitute(const Tensor& value) const {
  auto cell = std::make_shared<Cell>(shape_, value.dtype(), value.device(), Identity());
  cell->value_ = value;
  cell->is_substitute_ = true;
  cell->origin.initializer = origin.initializer;
  cell->ties.extra_paths = ties.extra_paths;
  return cell;
}

std::shared_ptr<Cell> Cell::clone() const {
  auto cell = std::make_shared<Cell>(*this);
  cell->ties.names = Ties().names;
  cell->identity_ = identity_.renewed(shape_, dtype_, device_);
  if (identity_ && value_.defined()) cell->store(value_);
  return cell;
}

std::string Cell::lack() const {
  return awaits_load_
             ? "has no value, since it was made under nn::SkipInitializers; load it, or "
               "draw one with nn::reset_parameters"
             : "is still " + describe_sizes(shape_) + "; call nn::initialize(model, x) first";
}

void Cell::start() {
  awaits_load_ = skips_initializers && identity_;
  if (!awaits_load_) return store(draw(shape_));
  identity_.leaf()->set_sizes(shape_);
}

void Cell::make_pending(const Shape& shape) {
  value_ = {};
  shape_ = shape;
}

Tensor Cell::draw(const Shape& shape) const {
  const DefaultDevice here(device_);
  return adopt(origin.draw(shape, dtype_));
}

bool Cell::accepts(const Shape& shape) const {
  return std::ranges::equal(shape_, shape,
                            [](Size own, Size given) { return own == given || is_unknown(own); });
}

Tensor Cell::adopt(Tensor x) const {
  require_in_range("a Parameter or Buffer", x, dtype_);
  x = moved(converted(x, dtype_), device_);
  return array_of(x).base ? primitives::copied(x) : x;
}

void Cell::store(Tensor x) {
  if (!value_.defined() && identity_) identity_.leaf()->set_sizes(x.shape());
  if (shape_ != x.shape()) shape_ = x.shape();
  array_of(x).holder.store(Array::Holder::parameter, std::memory_order_relaxed);
  if (value_.defined() && &array_of(value_) != &array_of(x)) identity_.note_change();
  identity_.put_on(x);
  awaits_load_ = false;
  value_ = std::move(x);
}

void Cell::convert(DType dtype, Device device) {
  dtype = dtype_for(dtype);
  if (dtype == dtype_ && device == device_) return;
  Tensor next = value_;
  if (next.defined())
    next = is_substitute_ ? on_device(as_dtype(next, dtype), device)
                          : moved(converted(next, dtype), device);
  identity_ = identity_.renewed(shape_, dtype, device);
  dtype_ = dtype;
  device_ = device;
  if (is_substitute_) {
    value_ = std::move(next);
  } else if (next.defined()) {
    store(std::move(next));
  }
}

void Cell::set_frozen(bool frozen) {
  if (!identity_) return;
  identity_.frozen = frozen;
  if (value_.defined()) store(value_);
}

void Cell::unshare() {
  if (!layout::is_exclusive(value_)) store(primitives::cast(value_, dtype_));
}

void Cell::overwrite(FunctionRef<void(Tensor&)> write) {
  primitives::make_writable(value_);
  identity_.note_change();
  write(value_);
  if (!array_of(value_).is_weight()) store(value_);  // Its backend could only rebind it.
}

bool may_overflow(DType from, DType to) {
  return from != to && is_floating(to) && (to == DType::f16 || from == DType::f64);
}

void require_in_range(std::string_view what, const Tensor& x, DType dtype) {
  if (!may_overflow(x.dtype(), dtype)) return;
  // Halfway from the largest number to the next power of two.
  const double limit = dtype == DType::f16    ? 0x1.ffep15
                       : dtype == DType::bf16 ? 0x1.ffp127
                                              : 0x1.ffffffp127;
  const Tensor all = packed(moved(all_examples(x), Device::cpu()));
  const Tensor flat = primitives::reshaped(all, {all.numel()});
  constexpr Size piece = Size{1} << 16;
  for (Size start = 0; start < flat.numel(); start += piece) {
    const Tensor part = converted(
        primitives::sliced(flat, {0, start, std::min(piece, flat.numel() - start)}), DType::f64);
    for (const double value : std::span(elements<double>(part), part.numel())) {
      if (std::abs(value) >= limit && std::isfinite(value))
        fail("{} cannot hold {} in {}, which would make it infinite; use a wider dtype", what,
             value, dtype);
    }
  }
}

void refuse_pending(const Shape& shape) {
  fail(
      "a parameter of shape {} has a width that is still to be inferred; call "
      "nn::initialize(model, x) first",
      describe_sizes(shape));
}

std::string describe_sizes(const Shape& shape) {
  std::string text;
  for (const Size size : shape)
    text += (text.empty() ? "" : ", ") + (is_unknown(size) ? "?" : std::to_string(size));
  return '[' + text + ']';
}

Size fan_in(const Shape& shape) {
  return shape.size() < 2 ? shape.numel() : AroundAxes(shape, 0).inner;
}

}  // namespace spool::detail
