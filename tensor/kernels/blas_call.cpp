#include <mutex>

#include <spool/tensor/kernels/blas_call.hpp>

extern "C" {
int openblas_get_parallel();
int openblas_get_num_threads();
void openblas_set_num_threads(int count);
// These are there if OpenBLAS's OpenMP build has brought them.
[[gnu::weak]] int omp_get_max_threads();
[[gnu::weak]] void omp_set_num_threads(int count);
}

namespace spool::kernels {
namespace {

/// What `openblas_get_parallel` returns.
enum class Threading : int { serial, pthreads, openmp };

Threading threading() {
  const Threading build{openblas_get_parallel()};
  // An OpenMP that is hidden inside OpenBLAS is not the program's, and is set through OpenBLAS.
  return build == Threading::openmp && omp_set_num_threads == nullptr ? Threading::pthreads : build;
}

constinit std::mutex library;

// The pthreads build has one count for the process, which the last call to end puts back.
constinit int calls_running = 0;
constinit int programs_count = 1;

}  // namespace

BlasCall::BlasCall() {
  switch (threading()) {
    case Threading::serial: library.lock(); break;
    case Threading::pthreads:
      if (const std::scoped_lock lock(library); calls_running++ == 0) {
        programs_count = openblas_get_num_threads();
        openblas_set_num_threads(1);
      }
      break;
    case Threading::openmp:
      // That build follows the calling thread's own OpenMP setting.
      openmp_threads_ = omp_get_max_threads();
      omp_set_num_threads(1);
  }
}

BlasCall::~BlasCall() {
  switch (threading()) {
    case Threading::serial: library.unlock(); break;
    case Threading::pthreads:
      if (const std::scoped_lock lock(library); --calls_running == 0)
        openblas_set_num_threads(programs_count);
      break;
    case Threading::openmp: omp_set_num_threads(openmp_threads_);
  }
}

}  // namespace spool::kernels
