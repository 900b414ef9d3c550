// A program that uses OpenMP and OpenBLAS beside spool keeps the thread counts that it chose.

#include <atomic>
#include <latch>
#include <thread>

#include <omp.h>

#include <spool/spool.hpp>
#include <spool/tensor/detail/blas_call.hpp>

extern "C" {
int openblas_get_parallel();
int openblas_get_num_threads();
void openblas_set_num_threads(int count);
}

int main() {
  using namespace spool;
  const std::array builds{"serial", "pthread", "openmp"};
  openblas_set_num_threads(2);
  omp_set_num_threads(3);
  const int blas_threads = openblas_get_num_threads();

  const Tensor a = randn({8, 200, 200}, DType::f64) + 50 * eye(200);
  const auto inverts = [&] {
    return allclose(matmul(linalg::inv(a), a)[7], eye(200), {.atol = 1e-9});
  };
  // More threads than OpenBLAS has buffers for.
  constexpr int count = 140;
  std::atomic<bool> there = true;
  std::latch all_ready(count);
  std::vector<std::jthread> others;
  while (others.size() < count) {
    others.emplace_back([&] {
      all_ready.arrive_and_wait();
      if (!inverts()) there = false;
    });
  }
  const bool here = static_cast<bool>(inverts());
  others.clear();

  const bool is_alone = [] {
    const detail::BlasCall call;
    return (openblas_get_parallel() == 2 ? omp_get_max_threads() : openblas_get_num_threads()) == 1;
  }();
  const bool kept = omp_get_max_threads() == 3 && openblas_get_num_threads() == blas_threads;
  std::cout << builds.at(openblas_get_parallel()) << ": "
            << (here && there && is_alone && kept ? "as it was" : "changed or wrong") << '\n';
}
