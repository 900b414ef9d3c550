#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <boost/sort/pdqsort/pdqsort.hpp>

#include <spool/tensor/kernels/indexing/ordering.hpp>
#include <spool/tensor/kernels/lines.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>

namespace spool::kernels {
namespace {

/// As 0 or 1, which joins other conditions without a branch.
int is_only_nan(auto value, auto other) { return int{std::isnan(value)} & int{!std::isnan(other)}; }

/// Keys are in the order of their values.
using Key = std::int64_t;

/// The two zeros share a key. So do all NaNs, and theirs is the largest.
template <class T>
Key key_of(T value) {
  if constexpr (std::integral<T>) {
    return value;
  } else {
    using Bits = Lanes<T>::Integer;
    constexpr Bits largest = std::numeric_limits<Bits>::max();
    const auto bits = std::bit_cast<Bits>(value);
    const Bits size = bits & largest;
    return size > std::bit_cast<Bits>(Lanes<T>::infinity) ? largest : bits < 0 ? -size : size;
  }
}

/// Sorts by `bits` bits from number `first` on, which are at most 32. The items are already in the
/// order of the bits below those.
void sort_integers(std::span<std::uint64_t> items, int first, int bits) {
  // Counting each byte's values is several times as quick as comparing, once there are enough.
  if (items.size() < 96) return boost::sort::pdqsort_branchless(items.begin(), items.end());
  std::array<std::array<Size, 256>, 4> places{};
  for (const std::uint64_t item : items) {
    for (int byte = 0; byte < 4; ++byte) ++places[byte][item >> first >> 8 * byte & 255];
  }
  const Scratch<std::uint64_t> spare(std::ssize(items));
  std::span from = items, to(spare.data(), items.size());
  for (int byte = 0; 8 * byte < bits; ++byte) {
    std::exclusive_scan(places[byte].begin(), places[byte].end(), places[byte].begin(), Size{0});
    for (const std::uint64_t item : from)
      to[places[byte][item >> (first + 8 * byte) & 255]++] = item;
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

/// Ranks one line after another, of the same length.
class Ranker {
 public:
  explicit Ranker(Size length) : length_(length), keys_(length), items_(length) {}

  Key* keys() const { return keys_.data(); }

  /// Writes the positions of the keys that have those ranks. Of equal ones, the earlier is first.
  void rank(detail::Ranks ranks, Size* out, Size stride) const {
    if (length_ <= 8) return rank_by_counting(ranks, out, stride);
    const Size wanted = ranks.first + ranks.count;
    sort_positions(8 * wanted <= length_ ? positions_up_to(bound_on_first(wanted))
                                         : positions_up_to(std::numeric_limits<Key>::max()));
    for (Size i = 0; i < ranks.count; ++i)
      out[i * stride] = static_cast<Size>(items_[ranks.first + i]);
  }

 private:
  void rank_by_counting(detail::Ranks ranks, Size* out, Size stride) const {
    std::array<Size, 8> positions{};
    for (Size i = 0; i < length_; ++i) {
      Size rank = 0;
      for (Size j = 0; j < length_; ++j)
        rank += Size{keys_[j] < keys_[i]} | (Size{keys_[j] == keys_[i]} & Size{j < i});
      positions[rank] = i;
    }
    for (Size i = 0; i < ranks.count; ++i) out[i * stride] = positions[ranks.first + i];
  }

  /// At least `wanted` keys, and seldom many more, are no greater than this. It is found among the
  /// least keys of interleaved groups.
  Key bound_on_first(Size wanted) const {
    const Size groups = std::min(divide_up(2 * wanted, 8) * 8, length_);
    Key* least = reinterpret_cast<Key*>(items_.data());
    std::copy_n(keys(), groups, least);
    for (Size start = groups; start + groups <= length_; start += groups) {
      for (Size k = 0; k < groups; ++k) least[k] = std::min(least[k], keys_[start + k]);
    }
    std::nth_element(least, least + wanted - 1, least + groups);
    return least[wanted - 1];
  }

  std::span<std::uint64_t> positions_up_to(Key bound) const {
    std::uint64_t* const first = items_.data();
    std::uint64_t* next = first;
    const Key* all = keys();
    for (Size i = 0, length = length_; i < length; ++i) {
      *next = i;
      next += all[i] <= bound ? 1 : 0;
    }
    return {first, next};
  }

  /// Each is sorted as one integer, behind as many of its key's leading bits as fit.
  void sort_positions(std::span<std::uint64_t> positions) const {
    const Key* all = keys();
    Key least = all[positions[0]], most = least;
    for (const std::uint64_t position : positions) {
      least = std::min(least, all[position]);
      most = std::max(most, all[position]);
    }
    const auto above_least = [=](Key key) { return std::uint64_t(key) - std::uint64_t(least); };
    const int low_bits = static_cast<int>(std::bit_width(std::uint64_t(length_)));
    const int key_bits = static_cast<int>(std::bit_width(above_least(most)));
    const int kept = std::min({key_bits, 32, 64 - low_bits}), dropped = key_bits - kept;
    for (std::uint64_t& item : positions) item |= above_least(all[item]) >> dropped << low_bits;
    sort_integers(positions, low_bits, kept);  // NOLINT(*-suspicious-call-argument)

    const std::uint64_t low = (std::uint64_t{1} << low_bits) - 1;
    const auto ties = [=](std::uint64_t a, std::uint64_t b) { return (a ^ b) <= low; };
    for (auto run = positions.begin(); dropped > 0 && run != positions.end();) {
      run = std::adjacent_find(run, positions.end(), ties);
      const auto end =
          std::find_if(run, positions.end(), [&](auto item) { return !ties(item, *run); });
      const auto whole_key = [=](std::uint64_t item) { return std::pair(all[item & low], item); };
      if (!std::ranges::is_sorted(run, end, {}, whole_key))
        std::ranges::sort(run, end, {}, whole_key);
      run = end;
    }
    for (std::uint64_t& item : positions) item &= low;
  }

  Size length_;
  Scratch<Key> keys_;
  Scratch<std::uint64_t> items_;
};

/// Calls `body(elements, axes, positions)` to fill a result that has `count` in place of `axis`.
Tensor positions_along(const Tensor& x, Size axis, Size count, const auto& body) {
  const Tensor in = packed(converted(x, detail::widened(detail::promoted(x.dtype(), DType::i64))));
  Tensor result = uninitialized(x.rank() == 0 ? x.shape() : detail::resized(x.shape(), axis, count),
                                DType::i64);
  if (result.numel() == 0) return result;
  with_number(in.dtype(), [&]<class T>(T) {
    body(elements<T>(in), AroundAxes(x.shape(), axis), writable<Size>(result));
  });
  return result;
}

template <class T>
struct Leader {
  T value;
  Size position;

  void yield_if(bool is_beaten, T other, Size its_position) {
    value = is_beaten ? other : value;
    position = is_beaten ? its_position : position;
  }
};

/// Of the first element that equals the best, or else of the first NaN.
template <class T>
Size first_in_row(const T* row, Size count, const auto& better) {
  using V = Lanes<T>;
  const V best = V::all(fold_row(better, row[0], std::identity{}, count, row).fold(better));
  Size start = 0;
  for (; start + V::width <= count; start += V::width) {
    if (const V part = V::load(row + start); any((part == best) | isnan(part))) break;
  }
  while (row[start] != best.values[0] && !std::isnan(row[start])) ++start;
  return start;
}

}  // namespace

Tensor sorted_positions(const Tensor& x, Size axis, Order order, detail::Ranks ranks) {
  const Key flip = order == Order::ascending ? 0 : -1;
  return positions_along(
      x, axis, ranks.count, [&](const auto* in, const AroundAxes& axes, Size* out) {
        const Size size = axes.size, inner = axes.inner;
        parallel_for(axes.outer * inner, 4 * size, [&](Size begin, Size end) {
          const Ranker ranker(size);
          const auto fill = [=, keys = ranker.keys()](const auto* line, auto stride) {
            for (Size i = 0; i < size; ++i) keys[i] = key_of(line[i * stride]) ^ flip;
          };
          for (Size line = begin; line < end; ++line) {
            const Size outer = inner == 1 ? line : line / inner, within = line - outer * inner;
            const auto* first = in + outer * size * inner + within;
            inner == 1 ? fill(first, std::integral_constant<Size, 1>()) : fill(first, inner);
            ranker.rank(ranks, out + outer * ranks.count * inner + within, inner);
          }
        });
      });
}

Tensor insertion_points(const Tensor& sorted, const Tensor& values, bool is_after_equals) {
  const Tensor tables = packed(sorted), wanted = packed(values);
  const Size size = sorted.size(-1),
             per_table = sorted.rank() == 1 ? values.numel() : values.size(-1);
  Tensor result = uninitialized(values.shape(), DType::i64);
  with_number(sorted.dtype(), [&]<class T>(T) {
    parallel_for(values.numel(), 32, [&](Size begin, Size end) {
      // Several searches go abreast, so that their loads overlap.
      constexpr Size abreast = 16;
      for (Size first = begin; first < end; first += abreast) {
        const Size count = std::min(abreast, end - first);
        const T* own = elements<T>(wanted) + first;
        std::array<Size, abreast> starts{}, lows{};
        for (Size k = 0; k < count && sorted.rank() > 1; ++k)
          starts[k] = (first + k) / per_table * size;
        for (Size left = size; left > 0; left /= 2) {
          const Size half = (left + 1) / 2;
          const T* probes = elements<T>(tables) + half - 1;
          for (Size k = 0; k < count; ++k) {
            // A NaN is the largest, as in a sort.
            const T probe = probes[starts[k] + lows[k]], value = own[k];
            const int is_past = is_after_equals ? (probe <= value) | std::isnan(value)
                                                : (probe < value) | is_only_nan(value, probe);
            lows[k] += half * is_past;
          }
        }
        std::copy_n(lows.begin(), count, writable<Size>(result) + first);
      }
    });
  });
  return result;
}

Tensor first_position(const Tensor& x, Size axis, Order order) {
  if (const Axes layout = memory_order(x); !std::ranges::is_sorted(layout)) {
    if (const Tensor turned = permuted(x, layout); array_of(turned).contiguous)
      return permuted(first_position(turned, inverse_of(layout)[axis], order), inverse_of(layout));
  }
  const auto find = [&](const auto& beats, [[maybe_unused]] const auto& better) {
    return positions_along(
        x, axis, 1, [&]<class T>(const T* in, const AroundAxes& axes, Size* out) {
          const Size size = axes.size, inner = axes.inner;
          if constexpr (std::floating_point<T>) {
            if (inner == 1 && size >= short_row) {
              return parallel_for(axes.outer, size, [&](Size begin, Size end) {
                for (Size row = begin; row < end; ++row)
                  out[row] = first_in_row(in + row * size, size, better);
              });
            }
          }
          const auto step = [=](Leader<T>& leader, Size at, Size position) {
            const T value = in[at];
            leader.yield_if(int{beats(value, leader.value)} | is_only_nan(value, leader.value),
                            value, position);
          };
          const auto start = [=](Size line) {
            return Leader<T>{
                in[inner == 1 ? line * size : line / inner * size * inner + line % inner], 0};
          };
          scan_lines(axes, start, step,
                     [=](const Leader<T>& leader, Size line) { out[line] = leader.position; });
        });
  };
  return order == Order::ascending
             ? find(std::less{}, [](auto a, auto b) { return minimum(a, b); })
             : find(std::greater{}, [](auto a, auto b) { return maximum(a, b); });
}

Tensor running_leaders(const Tensor& x, Size axis) {
  const Size size = AroundAxes(x.shape(), axis).size;
  return positions_along(
      x, axis, size, []<class T>(const T* in, const AroundAxes& axes, Size* out) {
        using Limits = std::numeric_limits<T>;
        const auto step = [=](Leader<T>& leader, Size at, Size position) {
          leader.yield_if((in[at] >= leader.value) | std::isnan(in[at]), in[at], position);
          out[at] = leader.position;
        };
        const auto start = [](Size) {
          return Leader<T>{Limits::has_infinity ? -Limits::infinity() : Limits::lowest(), 0};
        };
        scan_lines(axes, start, step, no_finish);
      });
}

}  // namespace spool::kernels
