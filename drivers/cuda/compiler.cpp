#include "compiler.hpp"

#include <algorithm>
#include <memory>

#include <nvrtc.h>

#include "../fail.hpp"

namespace spool::detail::gpu {
namespace {

/// Besides spool's words, those of OpenCL C that kernels use. On Linux a `long` has 64 bits in
/// both.
constexpr std::string_view dialect = R"(
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#define FUNCTION static __device__ inline
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL
#define BARRIER __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP blockIdx.x
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define mul_hi __umul64hi
#define atomic_cmpxchg atomicCAS
#define INFINITY as_float(0x7f800000)
#define NAN as_float(0x7fffffff)
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-LONG_MAX - 1)
FUNCTION float from_f16(ushort bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION ushort to_f16(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)";

/// By default denormals are kept, and divisions and square roots are rounded as IEEE 754 says.
constexpr const char* other_option = "--disable-warnings";

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail("cuda: {}", nvrtcGetErrorString(result));
}

/// Something that NVRTC has made, by its pair of functions.
std::string output_of(nvrtcProgram program, auto get_size, auto get) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

int cuda_target(int capability) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  const auto above = std::ranges::upper_bound(known, capability);
  return above == known.begin() ? 0 : above[-1];
}

std::string cuda_fingerprint(int capability) {
  int major = 0, minor = 0;
  check(nvrtcVersion(&major, &minor));
  return fmt::format("nvrtc {}.{} for {} {}{}", major, minor, capability, other_option, dialect);
}

std::string cuda_image(const std::string& name, const std::string& source, int capability) {
  const int target = cuda_target(capability);
  const bool is_known = target == capability;
  const std::string architecture =
      fmt::format("--gpu-architecture={}_{}", is_known ? "sm" : "compute", target);
  const std::array options{architecture.c_str(), other_option};
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, (std::string(dialect) + source).c_str(), name.c_str(), 0,
                           nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  if (const nvrtcResult result = nvrtcCompileProgram(program, options.size(), options.data());
      result != NVRTC_SUCCESS) {
    fail("cuda: {} does not compile: {}\n{}", name, nvrtcGetErrorString(result),
         output_of(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return is_known ? output_of(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                  : output_of(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

}  // namespace spool::detail::gpu
