#include <spool/tensor/io/detail/catalogue.hpp>

namespace spool::detail {

Catalogue Catalogue::of(io::TensorMap tensors) {
  Catalogue catalogue;
  for (auto& [name, value] : tensors) {
    catalogue.readers[name] = [x = std::move(value)](Conversion conversion) {
      return converted(x, conversion(x.dtype()));
    };
  }
  return catalogue;
}

io::Archive Catalogue::read_all(const io::ReadOptions& options) {
  io::Archive archive{{}, metadata};
  for (const auto& [name, read] : readers)
    archive.tensors[name] = moved(read(conversion_for(options)), default_device());
  return archive;
}

Conversion conversion_for(const io::ReadOptions& options) {
  static constexpr auto keep = [](DType stored) { return stored; };
  static constexpr auto widen = [](DType stored) { return widened(stored); };
  return options.keep_narrow ? Conversion(keep) : Conversion(widen);
}

}  // namespace spool::detail
