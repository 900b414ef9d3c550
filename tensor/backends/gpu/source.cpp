// Writes the text around a kernel's body: its parameters, and the way to each operand's elements.

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/launch.hpp>

namespace spool::detail::gpu {
namespace {

/// How a dtype lies in memory, and the functions that read and write it.
struct Encoding {
  std::string_view stored, decode, encode;
};

Encoding encoding_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return {"float", "", "(float)"};
    case DType::f64: return {"double", "", "(double)"};
    case DType::i64: return {"long", "", "(long)"};
    case DType::boolean: return {"uchar", "(long)", "0 != "};
    case DType::bf16: return {"ushort", "from_bf16", "store_bf16"};
    case DType::f16: return {"ushort", "from_f16", "store_f16"};
  }
  __builtin_unreachable();
}

/// The offset of the position numbered `index` in a walk. Compilers share the divisions that
/// operands have in common.
std::string offset_text(std::string_view operand, std::string_view walk, Size rank,
                        std::string index) {
  std::string text = "0";
  for (Size k = rank; k-- > 0;) {
    const std::string own = k > 0 ? fmt::format("modulo_{}_size{}({})", walk, k, index) : index;
    text += fmt::format(" + (unsigned_counter){} * {}_{}{}", own, operand, walk, k);
    index = fmt::format("over_{}_size{}({})", walk, k, index);
  }
  return text;
}

}  // namespace

Routine Launch::routine(const Walk& items, const Walk& line, std::string_view opening,
                        Body body) const {
  const std::string_view counter = needs_long_counters() ? "long" : "int";
  std::vector<Routine::Parameter> parameters;
  std::string definitions =
      fmt::format("\n  typedef {0} counter;\n  typedef u{0} unsigned_counter;", counter);
  std::string offsets;
  for (const Operand& x : operands_) {
    const std::string name = x.name.text();
    offsets += fmt::format("\n  const long {0}{1} = {0}_start + (long)({2});", name,
                           x.role == Role::ramp ? "" : "_at",
                           offset_text(name, "item", items.sizes.size(), "item"));
    definitions += fmt::format("\n#define {}_along(i) (long)({})", name,
                               offset_text(name, "line", line.sizes.size(), "(i)"));
    if (x.role != Role::ramp) {
      const auto [stored, decode, encode] = encoding_of(x.tensor.dtype());
      parameters.push_back(
          {fmt::format("GLOBAL {}{}*", x.role == Role::read ? "const " : "", stored),
           name + "_data"});
      definitions += fmt::format(
          "\n  typedef {1} {0}_type;\n#define {0}(offset) {2}({0}_data[{0}_at + (offset)])", name,
          c_type(computed_type(x.tensor.dtype())), decode);
      if (x.role == Role::written)
        definitions +=
            fmt::format("\n#define set_{0}(offset, value) {0}_data[{0}_at + (offset)] = {1}(value)",
                        name, encode);
    }
    parameters.push_back({"long", name + "_start"});
    for (const auto& [walk, stem] : {std::pair(&items, "item"), {&line, "line"}}) {
      for (Size k = 0; k < walk->sizes.size(); ++k)
        parameters.push_back({"long", fmt::format("{}_{}{}", name, stem, k)});
    }
  }
  for (const Divisor& divisor : divisors_) {
    const std::string name = divisor.name.text();
    for (const char* part : {"_value", "_magic", "_shift"})
      parameters.push_back({"long", name + part});
    definitions += fmt::format(R"(
  const counter {0} = (counter){0}_value;
#define over_{0}(n) {1}_quotient(n, {0}_magic, {0}_shift)
#define modulo_{0}(n) ((n) - over_{0}(n) * {0}))",
                               name, counter);
  }
  for (const Number& number : numbers_)
    parameters.push_back({std::string(c_type(number.dtype)), number.name.text()});
  return {std::string(name_), std::move(parameters),
          fmt::format("{}{}{}{}", definitions, opening, offsets, body())};
}

}  // namespace spool::detail::gpu
