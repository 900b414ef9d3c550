// Writes the text around a kernel's body: its parameters, and the way to each operand's elements.

#include <fmt/ranges.h>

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
    case DType::bf16: return {"ushort", "from_bf16", "to_bf16"};
    case DType::f16: return {"ushort", "from_f16", "to_f16"};
  }
  __builtin_unreachable();
}

/// The offset of the position numbered `index` in a walk. Compilers share the divisions that
/// operands have in common.
std::string offset_text(std::string_view operand, std::string_view walk, Size rank,
                        std::string index) {
  std::string text = "0";
  for (Size k = rank; k-- > 0;) {
    text += fmt::format(" + {}{} * {}_{}{}", index,
                        k > 0 ? fmt::format(" % {}_size{}", walk, k) : "", operand, walk, k);
    index += fmt::format(" / {}_size{}", walk, k);
  }
  return text;
}

}  // namespace

KernelSource Launch::source(const Walk& items, const Walk& line, std::string_view opening,
                            Body body) const {
  const std::array<std::pair<std::string_view, Size>, 2> walks{
      {{"item", items.sizes.size()}, {"line", line.sizes.size()}}};
  std::vector<std::string> parameters;
  std::string definitions, offsets;
  for (const Operand& x : operands_) {
    const std::string offset = offset_text(x.name, "item", items.sizes.size(), "item");
    if (x.role == Role::ramp) {
      offsets += fmt::format("\n  const long {0} = {0}_start + {1};", x.name, offset);
    } else {
      const auto [stored, decode, encode] = encoding_of(x.tensor.dtype());
      parameters.push_back(fmt::format("GLOBAL {}{}* {}_data", x.role == Role::read ? "const " : "",
                                       stored, x.name));
      offsets += fmt::format("\n  const long {0}_at = {0}_start + {1};", x.name, offset);
      definitions += fmt::format(
          "typedef {1} {0}_type;\n"
          "#define {0}(offset) {2}({0}_data[{0}_at + (offset)])\n"
          "#define {0}_along(i) ({3})\n",
          x.name, c_type(computed_type(x.tensor.dtype())), decode,
          offset_text(x.name, "line", line.sizes.size(), "(i)"));
      if (x.role == Role::written)
        definitions +=
            fmt::format("#define set_{0}(offset, value) {0}_data[{0}_at + (offset)] = {1}(value)\n",
                        x.name, encode);
    }
    parameters.push_back(fmt::format("long {}_start", x.name));
    for (const auto& [walk, rank] : walks) {
      for (Size k = 0; k < rank; ++k)
        parameters.push_back(fmt::format("long {}_{}{}", x.name, walk, k));
    }
  }
  for (const auto& [walk, rank] : walks) {
    for (Size k = 1; k < rank; ++k) parameters.push_back(fmt::format("long {}_size{}", walk, k));
  }
  for (const Number& number : numbers_)
    parameters.push_back(fmt::format("{} {}", c_type(number.dtype), number.name));
  const std::string name = fmt::format("spool_{}", name_);
  return {name, fmt::format("{}\nKERNEL void {}(\n    {}) {{{}{}{}\n}}\n", definitions, name,
                            fmt::join(parameters, ",\n    "), opening, offsets, body())};
}

}  // namespace spool::detail::gpu
