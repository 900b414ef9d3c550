// What scipy.sparse.save_npz writes: an .npz file with the arrays of one of five formats.

#include <spool/tensor/io/detail/coordinates.hpp>
#include <spool/tensor/io/detail/npy.hpp>
#include <spool/tensor/io/detail/zip.hpp>

namespace spool::detail {
namespace {

class ScipyFile {
 public:
  explicit ScipyFile(const std::filesystem::path& path) : zip_(path) {
    if (!zip_.members().contains("format.npy"))
      fail("it has no \"format\", so it is not from scipy.sparse.save_npz; try io::load_npz");
    format_ = read_npy_word(*zip_.open("format.npy"));
    const std::vector<Size> sizes = indices("shape");
    if (sizes.size() != 2 || sizes[0] < 0 || sizes[1] < 0)
      fail("its shape is not that of a matrix");
    shape_ = sizes;
    data_ = array("data");
    values_ = data_.to_vector<double>();
  }

  Coordinates coordinates() const {
    const DType dtype = data_.dtype() == DType::f32 ? DType::f32 : DType::f64;
    if (format_ == "coo") return {shape_, array("row"), array("col"), converted(data_, dtype)};
    if (format_ == "dia") return diagonals().finish(shape_, dtype);
    if (format_ != "csr" && format_ != "csc" && format_ != "bsr")
      fail("its format is \"{}\", but spool reads csr, csc, bsr, coo and dia", format_);
    EntryList entries = compressed(shape_[format_ == "csc" ? 1 : 0]);
    if (format_ == "csc") entries.rows.swap(entries.columns);
    return entries.finish(shape_, dtype);
  }

 private:
  Tensor array(const std::string& name) const {
    return naming(name, [&] {
      return read_npy(*zip_.open(name + ".npy"), [](DType stored) { return widened(stored); });
    });
  }

  std::vector<Size> indices(const std::string& name) const {
    const Tensor x = array(name);
    if (x.dtype() != DType::i64) fail("its {} is {}, not integers", name, x.dtype());
    return x.to_vector<Size>();
  }

  /// Rows of blocks, which in csr and csc are single entries.
  EntryList compressed(Size height) const {
    const bool has_blocks = format_ == "bsr";
    if (data_.rank() != (has_blocks ? 3 : 1))
      fail("its data is {}, which does not suit {}", data_.shape(), format_);
    const Size tall = has_blocks ? data_.size(1) : 1, wide = has_blocks ? data_.size(2) : 1;
    const std::vector<Size> starts = indices("indptr"), columns = indices("indices");
    if (tall * wide == 0 || std::ssize(starts) - 1 != height / tall || starts[0] != 0 ||
        !std::ranges::is_sorted(starts) ||
        starts.back() > std::min(std::ssize(columns), data_.size(0)))
      fail("its indptr does not fit its shape, its indices and its data");
    EntryList entries;
    for (Size row = 0; row < height / tall; ++row) {
      for (Size block = starts[row]; block < starts[row + 1]; ++block) {
        if (columns[block] < 0 || columns[block] > (INT64_MAX - wide) / wide)
          fail("it has the index {}", columns[block]);
        for (Size k = 0; k < tall * wide; ++k)
          entries.add(row * tall + k / wide, columns[block] * wide + k % wide,
                      values_[block * tall * wide + k]);
      }
    }
    return entries;
  }

  /// A diagonal has a place for each column, and zeros in it stand for nothing.
  EntryList diagonals() const {
    const std::vector<Size> offsets = indices("offsets");
    if (data_.rank() != 2 || data_.size(0) != std::ssize(offsets))
      fail("its data is {}, for {} diagonals", data_.shape(), offsets.size());
    EntryList entries;
    for (Size k = 0; k < data_.size(0); ++k) {
      for (Size column = 0; column < std::min(data_.size(1), shape_[1]); ++column) {
        const double value = values_[k * data_.size(1) + column];
        if (value != 0 && offsets[k] <= column && offsets[k] > column - shape_[0])
          entries.add(column - offsets[k], column, value);
      }
    }
    return entries;
  }

  ZipReader zip_;
  std::string format_;
  Shape shape_;
  Tensor data_;
  std::vector<double> values_;
};

}  // namespace

Coordinates read_scipy_matrix(const std::filesystem::path& path) {
  return ScipyFile(path).coordinates();
}

}  // namespace spool::detail
