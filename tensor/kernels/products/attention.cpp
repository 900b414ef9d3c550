#include <spool/tensor/kernels/indexing/sampling.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/products/attention.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/panels.hpp>
#include <spool/tensor/kernels/products/rounding.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/threads.hpp>

namespace spool::kernels {
namespace {

constexpr Size query_block = 48, key_block = 256;

/// The right-hand side of many products, which is packed once if that pays.
template <class T>
class Factor {
 public:
  Factor(const Matrix<const T>& matrix, bool packs, Rounding<T> rounding)
      : matrix_(matrix), rounding_(rounding) {
    if (!packs) return;
    pack_panels(matrix, panels_.emplace(matrix.rows * padded<T>(matrix.columns)).data());
    rounding_.prepare(panels_->data(), matrix.rows, matrix.columns);
  }

  /// Uses as many of the first rows and columns as `product` has room for.
  void multiply(Product<T> product) const {
    product.b = matrix_.row_range(0, product.a.columns).column_range(0, product.result.columns);
    const bool has_whole_panels =
        product.b.rows == matrix_.rows &&
        (product.b.columns == matrix_.columns || product.b.columns % panel_width<T> == 0);
    if (panels_ && has_whole_panels) return rounding_.multiply(product, panels_->data());
    kernels::multiply(product, rounding_);
  }

 private:
  Matrix<const T> matrix_;
  Rounding<T> rounding_;
  std::optional<Scratch<T>> panels_;
};

/// Some queries, and some keys of which they can see at least one.
struct Span {
  Size first_query, queries, first_key, keys;
};

/// The work on one matrix of the batch or, if threads outnumber those, on a share of its queries.
template <class T>
class Task {
 public:
  Task(const Attention& attention, Size number, Size shares, Rounding<T> its_rounding)
      : head(number / shares),
        rounding(its_rounding),
        query(matrix_at<T>(attention.query, attention.batch, head)),
        key(matrix_at<T>(attention.key, attention.batch, head)),
        value(matrix_at<T>(attention.value, attention.batch, head)),
        attention_(attention),
        share_(number % shares),
        shares_(shares) {}

  bool packs() const { return query.rows > query_block; }

  /// Calls `body(first, count)`. Shares take turns, since a causal mask makes later blocks longer.
  void for_each_query_block(const auto& body) const {
    for (Size first = share_ * query_block; first < query.rows; first += shares_ * query_block)
      body(first, std::min(query_block, query.rows - first));
  }

  /// Calls `body(first, count)` on the blocks that some query sees.
  void for_each_key_block(const auto& body) const {
    const Size step = padded<T>(even_part(key.rows, key_block));
    for (Size first = 0; first < seen_by(query.rows - 1, 0, key.rows); first += step)
      body(first, std::min(step, key.rows - first));
  }

  void for_each_span(Size first_key, Size keys, const auto& body) const {
    for_each_query_block([&](Size first, Size count) {
      const Size panels = divide_up(seen_by(first + count - 1, first_key, keys), panel_width<T>);
      if (panels > 0) body(Span{first, count, first_key, std::min(panels * panel_width<T>, keys)});
    });
  }

  /// Writes the scores of a span, and calls `body(row of the span, scores, count, dropout's factors
  /// or null)` on what each query sees of them. The rest become zeros.
  void for_each_row(const Span& span, const Factor<T>& keys, const Matrix<T>& scores,
                    const auto& body) const {
    keys.multiply({query.row_range(span.first_query, span.queries), {}, scores});
    if (attention_.mask.defined()) add_mask(span, scores);
    std::array<T, key_block> factors;
    for (Size row = 0; row < span.queries; ++row) {
      const Size count = seen_by(span.first_query + row, span.first_key, span.keys);
      std::fill(scores.at(row, count), scores.at(row, span.keys), T{0});
      if (attention_.dropout > 0) {
        write_dropout_mask(attention_.generator,
                           (head * query.rows + span.first_query + row) * key.rows + span.first_key,
                           attention_.dropout, std::span(factors.data(), count));
      }
      body(row, scores.at(row, 0), count, attention_.dropout > 0 ? factors.data() : nullptr);
    }
  }

  const Size head;
  const Rounding<T> rounding;
  const Matrix<const T> query, key, value;

 private:
  Size seen_by(Size query_number, Size first_key, Size keys) const {
    return std::clamp<Size>(query_number + attention_.horizon + 1 - first_key, 0, keys);
  }

  void add_mask(const Span& span, const Matrix<T>& scores) const {
    const auto add = [&]<class Element>(Element, const auto& masked) {
      Matrix mask = matrix_at<Element>(attention_.mask, attention_.batch, head);
      if (mask.rows == 1) mask.row_stride = 0;
      const Size step = mask.columns == 1 ? 0 : mask.column_stride, count = span.keys;
      for (Size row = 0; row < span.queries; ++row) {
        const Element* from = mask.at(span.first_query + row, 0) + span.first_key * step;
        T* to = scores.at(row, 0);
        for (Size i = 0; i < count; ++i) to[i] = masked(to[i], from[i * step]);
      }
    };
    if (attention_.mask.dtype() != DType::boolean) return add(T{}, std::plus{});
    add(std::uint8_t{},
        [](T score, std::uint8_t attends) { return attends != 0 ? score : -Lanes<T>::infinity; });
  }

  const Attention& attention_;
  Size share_, shares_;
};

template <class T>
void scale_row(T* row, Size count, T factor) {
  map_row([by = Lanes<T>::all(factor)](auto x) { return x * by; }, count, std::array{row}, row);
}

/// Each query keeps its largest score so far, and its sums are scaled down whenever that grows.
template <class T>
[[gnu::flatten]] void attend_forward(const Task<T>& task, const Matrix<T> output,
                                     const Matrix<T> statistics) {
  using V = Lanes<T>;
  const Scratch<T> room(query_block * key_block);
  task.for_each_query_block([&](Size first, Size count) {
    std::fill(output.at(first, 0), output.at(first + count, 0), T{0});
    for (Size row = first; row < first + count; ++row)
      std::ranges::copy(std::array{-V::infinity, T{0}}, statistics.at(row, 0));
  });
  task.for_each_key_block([&](Size first_key, Size keys) {
    const Factor<T> by_keys(task.key.row_range(first_key, keys).transposed(), task.packs(),
                            task.rounding);
    const Factor<T> by_values(task.value.row_range(first_key, keys), task.packs(), task.rounding);
    task.for_each_span(first_key, keys, [&](const Span& span) {
      const Matrix<T> weights{room.data(), span.queries, span.keys, padded<T>(span.keys)};
      const Matrix<T> sums = output.row_range(span.first_query, span.queries);
      task.for_each_row(span, by_keys, weights, [&](Size i, T* row, Size count, const T* factors) {
        if (count == 0) return;
        T& largest = *statistics.at(span.first_query + i, 0);
        T& total = *statistics.at(span.first_query + i, 1);
        if (const T top = largest_in_row(row, count); top > largest) {
          if (total != 0) {
            const T shrink = std::exp(largest - top);
            total *= shrink;
            scale_row(sums.at(i, 0), sums.columns, shrink);
          }
          largest = top;
        }
        const V shift = V::all(shift_for(largest));
        map_row([=](V score) { return decay(score - shift); }, count, std::array{row}, row);
        total += static_cast<T>(sum_row([](V weight) { return weight; }, count, row));
        if (factors != nullptr) map_row(std::multiplies{}, count, std::array{row}, row, factors);
      });
      by_values.multiply(Product<T>{weights, {}, sums}.accumulating());
    });
  });
  task.for_each_query_block([&](Size first, Size count) {
    for (Size row = first; row < first + count; ++row) {
      T& total = *statistics.at(row, 1);
      if (total != 0) total = 1 / total;
      scale_row(output.at(row, 0), output.columns, total);
    }
  });
}

template <class T>
struct BackwardMatrices {
  Matrix<const T> output, statistics, dy;
  /// These start as zeros. The last may be null, and has a stride of 0 where it is broadcast.
  Matrix<T> d_query, d_key, d_value, d_mask;
};

template <class T>
[[gnu::flatten]] void attend_backward(const Task<T>& task, const BackwardMatrices<T> m) {
  using V = Lanes<T>;
  const Scratch<T> room(2 * query_block * key_block), expected(task.query.rows);
  // The mean, under the weights, of a row's gradients in them.
  task.for_each_query_block([&](Size first, Size count) {
    for (Size i = first; i < first + count; ++i)
      expected[i] = sum_row(std::multiplies{}, m.dy.columns, m.dy.at(i, 0), m.output.at(i, 0));
  });
  task.for_each_key_block([&](Size first_key, Size keys) {
    const Matrix<const T> key = task.key.row_range(first_key, keys);
    const Factor<T> by_keys(key.transposed(), task.packs(), task.rounding),
        to_queries(key, task.packs(), task.rounding);
    const Factor<T> by_values(task.value.row_range(first_key, keys).transposed(), task.packs(),
                              task.rounding);
    task.for_each_span(first_key, keys, [&](const Span& span) {
      const auto of_queries = [&](const auto& all) {
        return all.row_range(span.first_query, span.queries);
      };
      const Matrix<T> weights{room.data(), span.queries, span.keys, padded<T>(span.keys)};
      Matrix<T> d_scores = weights;
      d_scores.data += query_block * key_block;
      by_values.multiply({of_queries(m.dy), {}, d_scores});
      task.for_each_row(span, by_keys, weights, [&](Size i, T* row, Size count, const T* factors) {
        T* d_row = d_scores.at(i, 0);
        std::fill(d_row + count, d_row + span.keys, T{0});
        if (count == 0) return;
        const Size query = span.first_query + i;
        const auto both = [shift = V::all(shift_for(*m.statistics.at(query, 0))),
                           share = V::all(*m.statistics.at(query, 1)),
                           mean = V::all(expected[query])](V score, V d_weight, auto... factor) {
          const V weight = decay(score - shift) * share;
          return std::array{(weight * ... * factor), weight * ((d_weight * ... * factor) - mean)};
        };
        const std::array results{row, d_row};
        factors == nullptr ? map_row(both, count, results, row, d_row)
                           : map_row(both, count, results, row, d_row, factors);
        for (Size j = 0; m.d_mask.data != nullptr && j < count; ++j)
          *m.d_mask.at(query, first_key + j) += d_row[j];
      });
      multiply(Product<T>{weights.transposed(), of_queries(m.dy),
                          m.d_value.row_range(first_key, span.keys)}
                   .accumulating(),
               task.rounding);
      multiply(Product<T>{d_scores.transposed(), of_queries(task.query),
                          m.d_key.row_range(first_key, span.keys)}
                   .accumulating(),
               task.rounding);
      to_queries.multiply(Product<T>{d_scores, {}, of_queries(m.d_query)}.accumulating());
    });
  });
}

/// Into how many tasks to cut each matrix of the batch.
Size shares_for(const Attention& attention) {
  return std::clamp<Size>(num_threads() / attention.batch.numel(), 1,
                          divide_up(attention.query.size(-2), 4 * query_block));
}

/// Calls `body(task, its number)`.
void for_each_task(const Attention& attention, Size shares, const auto& body) {
  const Size cost = attention.key.size(-2) * (attention.query.size(-2) / shares + 4) *
                    (attention.query.size(-1) / 8 + 1);
  with_float(attention.query.dtype(), [&]<class T>(T) {
    const Rounding<T> rounding(attention.query.size(-2), attention.query.size(-1),
                               attention.key.size(-2));
    parallel_for(attention.batch.numel() * shares, cost, [&](Size begin, Size end) {
      for (Size number = begin; number < end; ++number)
        body(Task<T>(attention, number, shares, rounding), number);
    });
  });
}

/// The matrix numbered `index` in a contiguous tensor.
template <class T>
Matrix<T> nth_matrix(const Tensor& x, Size index) {
  const Size rows = x.size(-2), columns = x.size(-1);
  return {writable<T>(x) + index * rows * columns, rows, columns, columns};
}

}  // namespace

Attended attend(const Attention& attention) {
  const Size queries = attention.query.size(-2);
  const DType dtype = attention.query.dtype();
  Attended result{
      uninitialized(with_matrix(attention.batch, queries, attention.value.size(-1)), dtype),
      uninitialized(with_matrix(attention.batch, queries, 2), dtype)};
  for_each_task(attention, shares_for(attention), [&]<class T>(const Task<T>& task, Size) {
    attend_forward(task, nth_matrix<T>(result.output, task.head),
                   nth_matrix<T>(result.statistics, task.head));
  });
  return result;
}

AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask) {
  // Tasks that share a matrix each have their own sums over the queries.
  const Size heads = attention.batch.numel(), shares = wants_mask ? 1 : shares_for(attention);
  const auto zeros_for = [&](const Tensor& x, Size copies) {
    Tensor sums = uninitialized({heads, copies, x.size(-2), x.size(-1)}, dy.dtype());
    fill(sums, 0);
    return sums;
  };
  const Tensor upstream = packed(dy), output = packed(attended.output),
               statistics = packed(attended.statistics);
  AttentionGradients d{zeros_for(attention.query, 1), zeros_for(attention.key, shares),
                       zeros_for(attention.value, shares),
                       wants_mask ? zeros_for(attention.mask, 1) : Tensor()};
  for_each_task(attention, shares, [&]<class T>(const Task<T>& task, Size number) {
    Matrix<T> d_mask = wants_mask ? nth_matrix<T>(d.mask, task.head) : Matrix<T>();
    if (d_mask.rows == 1) d_mask.row_stride = 0;
    if (d_mask.columns == 1) d_mask.column_stride = 0;
    attend_backward<T>(task,
                       {nth_matrix<T>(output, task.head), nth_matrix<T>(statistics, task.head),
                        nth_matrix<T>(upstream, task.head), nth_matrix<T>(d.query, task.head),
                        nth_matrix<T>(d.key, number), nth_matrix<T>(d.value, number), d_mask});
  });
  for (Tensor* sums : {&d.query, &d.key, &d.value, &d.mask}) {
    if (!sums->defined()) continue;
    *sums = reduce(Reducer::sum, *sums, AxisSet().set(1, sums->size(1) > 1),
                   with_matrix(attention.batch, sums->size(2), sums->size(3)));
  }
  return d;
}

}  // namespace spool::kernels
