#include <algorithm>
#include <iostream>

#include <mpi.h>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/state.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/train/mpi.hpp>

namespace spool::mpi {

using detail::fail;
using detail::NamedCell;

namespace {

/// Gradients are joined into messages of about this many elements.
constexpr Size bucket_elements = Size{1} << 22;
/// MPI counts elements in an int.
constexpr Size longest_message = Size{1} << 28;

enum class Call : std::uint8_t { broadcast, average, sum, finish };

/// Every collective starts with this one, whose size is fixed, so ranks that disagree all find out.
void agree_on(Call call, const std::vector<NamedCell>& cells = {}) {
  std::string form;
  for (const NamedCell& named : cells)
    form += fmt::format("{} {}{};", named.path, named.cell->dtype(), named.cell->shape());
  const auto code = static_cast<std::uint64_t>(call);
  const std::uint64_t hash = std::hash<std::string>()(form);
  std::array bounds{code, ~code, hash, ~hash};
  MPI_Allreduce(MPI_IN_PLACE, bounds.data(), std::ssize(bounds), MPI_UINT64_T, MPI_MAX,
                MPI_COMM_WORLD);
  constexpr std::array names{"broadcast", "average", "sum", "the end of run"};
  if (bounds[0] != ~bounds[1])
    fail("mpi: the ranks are out of step: one is at {} and another at {}", names.at(~bounds[1]),
         names.at(bounds[0]));
  if (bounds[2] != ~bounds[3])
    fail("mpi: the ranks' models differ in their paths, shapes or dtypes");
}

/// `x` on the CPU, after `send(data, count, type)` has rewritten its pieces. Other holders keep
/// their value.
Tensor exchanged(Tensor x, const auto& send) {
  x = detail::packed(std::exchange(x, {}));
  primitives::make_writable(x);
  MPI_Datatype type = x.dtype() == DType::f32       ? MPI_FLOAT
                      : x.dtype() == DType::f64     ? MPI_DOUBLE
                      : x.dtype() == DType::i64     ? MPI_INT64_T
                      : x.dtype() == DType::boolean ? MPI_BYTE
                                                    : MPI_UINT16_T;
  for (Size start = 0; start < x.numel(); start += longest_message) {
    send(detail::writable<std::byte>(x) + start * detail::item_size(x.dtype()),
         static_cast<int>(std::min(longest_message, x.numel() - start)), type);
  }
  return x;
}

Tensor summed_over_ranks(Tensor x) {
  return exchanged(std::move(x), [](std::byte* data, int count, MPI_Datatype type) {
    MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD);
  });
}

void average_bucket(std::span<const Tensor> parameters, double share, Gradients& gradients) {
  std::vector<Tensor> parts;
  for (const Tensor& parameter : parameters)
    parts.push_back(flatten(share > 0 ? gradients.get_or_zeros(parameter) : zeros_like(parameter)));
  const Tensor joined = summed_over_ranks(cat(parts) * share);
  Size start = 0;
  for (const Tensor& parameter : parameters) {
    gradients.set(parameter,
                  reshape(slice(joined, 0, start, start + parameter.numel()), parameter.shape()));
    start += parameter.numel();
  }
}

}  // namespace

World::World() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &neighbours);
  MPI_Comm_rank(neighbours, &local_rank_);
  MPI_Comm_free(&neighbours);
}

Tensor World::shard(const Tensor& rows) const {
  return slice(rows, 0, rows.size(0) * rank_ / size_, rows.size(0) * (rank_ + 1) / size_);
}

void World::broadcast(nn::ModuleRef model) const {  // NOLINT(*-to-static): only valid inside `run`
  agree_on(Call::broadcast, detail::state_cells(model));
  io::TensorMap state = nn::state_dict(model);
  for (auto& [path, value] : state) {
    value = exchanged(value, [](std::byte* data, int count, MPI_Datatype type) {
      MPI_Bcast(data, count, type, 0, MPI_COMM_WORLD);
    });
  }
  nn::load_state_dict(model, std::move(state));
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
Gradients World::average(nn::ModuleRef model, Gradients gradients,
                         Size count) const {  // NOLINT(*-to-static)
  if (count < 0) fail("mpi: average: the count is {}; it must not be negative", count);
  const NoGrad no_grad;
  std::vector<NamedCell> cells = detail::state_cells(model);
  std::erase_if(cells, [](const NamedCell& named) {
    return !named.is_first || !named.cell->identity().trainable();
  });
  agree_on(Call::average, cells);

  // A rank with no examples may still have gradients, zeros or NaN, which must count for nothing.
  if (count == 0) gradients = {};
  std::vector<Size> tally;
  tally.reserve(cells.size());
  for (const NamedCell& named : cells)
    tally.push_back(gradients.contains(named.cell->value()) ? 1 : 0);
  tally.push_back(count);
  tally = summed_over_ranks(tensor(tally)).to_vector<Size>();
  if (tally.back() == 0) fail("mpi: average: no rank has any example");

  const double share = static_cast<double>(count) / static_cast<double>(tally.back());
  std::vector<Tensor> bucket;
  Size elements = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (tally[i] > 0) elements += bucket.emplace_back(cells[i].cell->value()).numel();
    if (bucket.empty() || (elements < bucket_elements && i + 1 < cells.size())) continue;
    average_bucket(std::exchange(bucket, {}), share, gradients);
    elements = 0;
  }
  return gradients;
}

double World::sum(double value) const {  // NOLINT(*-to-static)
  agree_on(Call::sum);
  const DefaultDevice with_f64(Device::cpu());
  return summed_over_ranks(full({}, value, DType::f64)).item();
}

int run(const std::function<void(const World&)>& body) {
  int was_started = 0, has_ended = 0, provided = 0;
  MPI_Initialized(&was_started);
  MPI_Finalized(&has_ended);
  if (has_ended != 0)
    fail("mpi::run: MPI has ended, and cannot start again; to run twice, call MPI_Init yourself");
  if (was_started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  const World world;
  try {
    body(world);
    agree_on(Call::finish);
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << fmt::format("rank {}: {}\n", world.rank(), error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return was_started != 0 ? 0 : MPI_Finalize();
}

}  // namespace spool::mpi
