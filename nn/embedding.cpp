#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/embedding.hpp>

namespace spool::nn {
namespace {

std::optional<Size> checked_padding(std::optional<Size> row, Size vocabulary) {
  if (row && (*row < -vocabulary || *row >= vocabulary)) {
    detail::fail("Embedding: padding_idx {} is outside [{}, {})", *row, -vocabulary, vocabulary);
  }
  return row && *row < 0 ? *row + vocabulary : row;
}

}  // namespace

Embedding::Embedding(Size vocabulary, Size width, const EmbeddingOptions& options,
                     Location location) {
  const detail::Constructing constructing(*this, location);
  padding_idx = checked_padding(options.padding_idx,
                                detail::checked_count("Embedding", "vocabulary", vocabulary));
  const double bound = 1 / std::sqrt(vocabulary);
  const Initializer draw = options.weight_init ? options.weight_init : init::uniform(-bound, bound);
  const auto draw_padded = [draw, row = padding_idx](const Shape& shape, DType dtype) {
    return row ? where(unsqueeze(arange(shape[0]) == *row, 1), 0, draw(shape, dtype))
               : draw(shape, dtype);
  };
  weight = Parameter({vocabulary, detail::checked_count("Embedding", "width", width)}, draw_padded,
                     options.dtype);
}

Embedding::Embedding(const Tensor& table, const EmbeddingOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  weight = Parameter(table);
  if (table.rank() != 2)
    detail::fail("Embedding: the table is {}, not [vocabulary, width]", table.shape());
  padding_idx = checked_padding(options.padding_idx, table.size(0));
}

Tensor Embedding::operator()(const Tensor& ids) const {
  const auto running = detail::entering(*this, weight);
  return embedding(ids, weight, {padding_idx});
}

}  // namespace spool::nn
