// CUDA's driver API, with cuBLAS for products.

#include <cublas_v2.h>
#include <cuda.h>

#include <spool/tensor/backends/gpu/driver.hpp>

#include "../fail.hpp"
#include "compiler.hpp"

namespace spool::detail::gpu {
namespace {

/// Any call may also report the failure of an earlier kernel, after which all later ones fail.
void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  fail("cuda: {} (error {}), in {} or the work before it", text == nullptr ? "unknown" : text,
       static_cast<int>(result), doing);
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw std::bad_alloc();
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuda: {}, in {}", cublasGetStatusString(status), doing);
}

/// Each thread has a stack of current contexts. This leaves it as the user's own CUDA code had it.
class Within {
 public:
  /// A failure shows in the next call, so destructors can use this too.
  explicit Within(CUcontext context) : is_pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() {
    CUcontext popped = nullptr;
    if (is_pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool is_pushed_;
};

struct CudaMemory final : Memory {
  CudaMemory(CUcontext its_context, std::size_t bytes) : context(its_context) {
    const Within within(context);
    check(cuMemAlloc(&address, bytes), "allocating");
  }
  ~CudaMemory() override {
    const Within within(context);
    cuMemFree(address);
  }

  CUcontext context;
  CUdeviceptr address = 0;
};

const CUdeviceptr& address_of(const Memory& memory) {
  return static_cast<const CudaMemory&>(memory).address;
}

/// Its module stays loaded, as the context does, until the process ends.
struct CudaKernel final : Kernel {
  std::string binary() const override { return image; }

  std::string image;
  CUfunction function = nullptr;
};

struct CudaMarker final : Marker {
  explicit CudaMarker(CUcontext its_context) : context(its_context) {
    const Within within(context);
    check(cuEventCreate(&event, CU_EVENT_DEFAULT), "making an event");
  }
  ~CudaMarker() override {
    const Within within(context);
    cuEventDestroy(event);
  }

  bool is_reached() const override {
    const Within within(context);
    const CUresult result = cuEventQuery(event);
    if (result != CUDA_ERROR_NOT_READY) check(result, "asking after an event");
    return result == CUDA_SUCCESS;
  }
  void wait() const override {
    const Within within(context);
    check(cuEventSynchronize(event), "a wait");
  }
  double seconds_since(const Marker& earlier) const override {
    const Within within(context);
    float milliseconds = 0;
    check(cuEventElapsedTime(&milliseconds, static_cast<const CudaMarker&>(earlier).event, event),
          "timing");
    return 1e-3 * milliseconds;
  }

  CUcontext context;
  CUevent event = nullptr;
};

/// As 90 for 9.0.
int capability_of(CUdevice device) {
  int major = 0, minor = 0;
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        "asking about a device");
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
        "asking about a device");
  return 10 * major + minor;
}

class Cuda final : public Driver {
 public:
  /// cuBLAS works through the runtime API, whose context is the device's primary one.
  explicit Cuda(CUdevice device) : capability_(capability_of(device)) {
    check(cuDevicePrimaryCtxRetain(&context_, device), "starting the device");
    const Within within(context_);
    check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "making a stream");
    check(cublasCreate(&blas_), "starting cuBLAS");
    check(cublasSetStream(blas_, stream_), "starting cuBLAS");
  }

  std::unique_ptr<Memory> allocate(std::size_t bytes) override {
    return std::make_unique<CudaMemory>(context_, bytes);
  }

  void upload(std::span<const std::byte> bytes, const Memory& target) override {
    const Within within(context_);
    check(cuMemcpyHtoDAsync(address_of(target), bytes.data(), bytes.size(), stream_), "an upload");
  }

  void download(const Memory& source, std::size_t offset, std::span<std::byte> bytes) override {
    const Within within(context_);
    check(cuMemcpyDtoHAsync(bytes.data(), address_of(source) + offset, bytes.size(), stream_),
          "a download");
    check(cuStreamSynchronize(stream_), "a download");
  }

  std::unique_ptr<Kernel> compile(const std::string& name, const std::string& source) override {
    std::string image = cuda_image(name, source, capability_);
    std::unique_ptr<Kernel> kernel = load(name, image);
    static_cast<CudaKernel&>(*kernel).image = std::move(image);
    return kernel;
  }

  std::unique_ptr<Kernel> load(const std::string& name, const std::string& image) override {
    const Within within(context_);
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, image.data()), "loading a kernel");
    auto kernel = std::make_unique<CudaKernel>();
    check(cuModuleGetFunction(&kernel->function, module, name.c_str()), "finding a kernel");
    return kernel;
  }

  std::string fingerprint() const override {
    int version = 0;
    check(cuDriverGetVersion(&version), "asking for the version");
    return fmt::format("cuda {} {}", version, cuda_fingerprint(capability_));
  }

  void launch(Kernel& kernel, std::span<const Argument> arguments, Size groups,
              Size group_size) override {
    if (groups > INT32_MAX)
      fail("cuda: {} elements are too many for one kernel", groups * group_size);
    // The launch copies each value from where it lies.
    const auto place = []<class T>(const T& value) -> const void* {
      if constexpr (std::is_pointer_v<T>) {
        return &address_of(*value);
      } else {
        return &value;
      }
    };
    places_.clear();
    for (const Argument& argument : arguments)
      places_.push_back(const_cast<void*>(std::visit(place, argument)));
    const Within within(context_);
    check(cuLaunchKernel(static_cast<CudaKernel&>(kernel).function, groups, 1, 1, group_size, 1, 1,
                         0, stream_, places_.data(), nullptr),
          "a launch");
  }

  bool multiply(const Product& p) override {
    if (p.dtype == DType::f64) {
      multiply_as<double>(p, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    } else {
      multiply_as<float>(p, CUDA_R_32F,
                         p.allows_bf16   ? CUBLAS_COMPUTE_32F_FAST_16BF
                         : p.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                         : CUBLAS_COMPUTE_32F);
    }
    return true;
  }

  std::unique_ptr<Marker> mark() override {
    auto marker = std::make_unique<CudaMarker>(context_);
    const Within within(context_);
    check(cuEventRecord(marker->event, stream_), "marking the stream");
    return marker;
  }

 private:
  /// cuBLAS reads columns, and so sees each row-major matrix transposed. It gets `cᵀ = bᵀ aᵀ`.
  template <class T>
  void multiply_as(const Product& p, cudaDataType type, cublasComputeType_t precision) {
    const auto form = [](const Matrices& x) { return x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto first = [](const Matrices& x) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return reinterpret_cast<T*>(address_of(*x.memory)) + x.start;
    };
    const T one = 1, kept = p.accumulates ? 1 : 0;
    const auto &a = p.a, &b = p.b, &c = p.result;
    const Within within(context_);
    // clang-format off
    check(cublasGemmStridedBatchedEx_64(blas_, form(b), form(a), p.n, p.m, p.k, &one,
                                        first(b), type, b.leading, b.spacing,
                                        first(a), type, a.leading, a.spacing, &kept,
                                        first(c), type, c.leading, c.spacing,
                                        p.count, precision, CUBLAS_GEMM_DEFAULT),
          "a product");
    // clang-format on
  }

  int capability_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  std::vector<void*> places_;
};

}  // namespace

void spool_offer_devices(std::vector<Offer>& offers) {
  check(cuInit(0), "starting the driver");
  int version = 0, count = 0;
  check(cuDriverGetVersion(&version), "asking for the version");
  if (version / 1000 < CUDA_VERSION / 1000)
    fail("NVIDIA's driver is for CUDA {}, but spool was built with CUDA {}", version / 1000,
         CUDA_VERSION / 1000);
  check(cuDeviceGetCount(&count), "counting the devices");
  for (int index = 0; index < count; ++index) {
    CUdevice device = 0;
    std::array<char, 256> name{};
    std::size_t memory = 0;
    check(cuDeviceGet(&device, index), "asking about a device");
    if (cuda_target(capability_of(device)) == 0) continue;
    check(cuDeviceGetName(name.data(), name.size() - 1, device), "asking about a device");
    check(cuDeviceTotalMem(&memory, device), "asking about a device");
    offers.push_back({.description = name.data(),
                      .is_gpu = true,
                      .has_f64 = true,
                      .group_size = 256,
                      .most_arguments = 4096 / 8,
                      .memory = memory,
                      .largest_block = memory,
                      .open = [device] { return std::make_unique<Cuda>(device); }});
  }
  if (offers.empty())
    fail("NVIDIA's driver has {} devices, and none that CUDA {} can compile for", count,
         CUDA_VERSION / 1000);
}

}  // namespace spool::detail::gpu
