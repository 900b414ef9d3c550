// OpenCL 1.2, with CLBlast for products.

#include <algorithm>
#include <bit>
#include <mutex>

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <clblast.h>
#include <unistd.h>

#include <spool/tensor/backends/gpu/driver.hpp>

#include "../fail.hpp"

namespace spool::detail::gpu {
namespace {

/// A function that is not inlined may get a kernel's LOCAL array as a constant, which PoCL then
/// shares among all groups.
constexpr std::string_view dialect = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define IN_LOCAL __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP get_group_id(0)
FUNCTION float from_f16(ushort bits) { return vload_half(0, (const __private half*)&bits); }
FUNCTION ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (__private half*)&bits);
  return bits;
}
)";

/// CLBlast's codes extend OpenCL's.
void check(cl_int status, std::string_view doing) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE ||
      status == static_cast<cl_int>(clblast::StatusCode::kTempBufferAllocFailure))
    throw std::bad_alloc();
  if (status != CL_SUCCESS) fail("opencl: error {} in {}", status, doing);
}

/// One of the bindings' objects, whose constructors end with a place for a status.
template <class Object>
Object made(std::string_view doing, const auto&... arguments) {
  cl_int status = CL_SUCCESS;
  Object object(arguments..., &status);
  check(status, doing);
  return object;
}

struct ClMemory final : Memory {
  explicit ClMemory(cl::Buffer its_buffer) : buffer(std::move(its_buffer)) {}

  cl::Buffer buffer;
};

const cl::Buffer& buffer_of(const Memory& memory) {
  return static_cast<const ClMemory&>(memory).buffer;
}

struct ClKernel final : Kernel {
  explicit ClKernel(cl::Kernel its_kernel) : kernel(std::move(its_kernel)) {}

  std::string binary() const override {
    const auto binaries = kernel.getInfo<CL_KERNEL_PROGRAM>().getInfo<CL_PROGRAM_BINARIES>();
    return binaries.empty() ? "" : std::string(binaries[0].begin(), binaries[0].end());
  }

  cl::Kernel kernel;
};

struct ClMarker final : Marker {
  bool is_reached() const override {
    const cl_int status = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
    if (status < 0) fail("opencl: error {} in earlier work", status);
    return status == CL_COMPLETE;
  }
  void wait() const override { check(event.wait(), "earlier work"); }
  double seconds_since(const Marker& earlier) const override {
    return 1e-9 *
           static_cast<double>(nanoseconds() - static_cast<const ClMarker&>(earlier).nanoseconds());
  }
  cl_ulong nanoseconds() const { return event.getProfilingInfo<CL_PROFILING_COMMAND_END>(); }

  cl::Event event;
};

Size group_size_of(const cl::Device& device) {
  return static_cast<Size>(
      std::bit_floor(std::min<std::size_t>({256, device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                            device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0]})));
}

/// The version is written "OpenCL C 1.2" and whatever the vendor adds.
bool compiles_kernels(const cl::Device& device) {
  return device.getInfo<CL_DEVICE_AVAILABLE>() != 0 &&
         device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != 0 &&
         device.getInfo<CL_DEVICE_OPENCL_C_VERSION>() >= "OpenCL C 1.2";
}

/// Waits for every queue as its thread ends, which is before static objects are destroyed. PoCL
/// compiles on threads of its own, which would crash meanwhile.
struct LastWait {
  ~LastWait() {
    // The child of a fork has none of the threads that run the queues.
    if (getpid() != process) return;
    const std::scoped_lock lock(mutex);
    for (const cl::CommandQueue& queue : queues) queue.finish();
  }

  static inline const pid_t process = getpid();
  static inline std::mutex mutex;
  static inline auto& queues = *new std::vector<cl::CommandQueue>;
};

class OpenCl final : public Driver {
 public:
  explicit OpenCl(const cl::Device& device)
      : device_(device),
        context_(made<cl::Context>("making a context", device, nullptr, nullptr, nullptr)),
        queue_(
            made<cl::CommandQueue>("making a queue", context_, device, CL_QUEUE_PROFILING_ENABLE)) {
    const std::scoped_lock lock(LastWait::mutex);
    LastWait::queues.push_back(queue_);
  }

  std::unique_ptr<Memory> allocate(std::size_t bytes) override {
    return std::make_unique<ClMemory>(
        made<cl::Buffer>("allocating", context_, CL_MEM_READ_WRITE, bytes, nullptr));
  }

  void upload(std::span<const std::byte> bytes, const Memory& target) override {
    check(queue().enqueueWriteBuffer(buffer_of(target), CL_FALSE, 0, bytes.size(), bytes.data()),
          "an upload");
  }

  void download(const Memory& source, std::size_t offset, std::span<std::byte> bytes) override {
    check(queue().enqueueReadBuffer(buffer_of(source), CL_TRUE, offset, bytes.size(), bytes.data()),
          "a download, or the work before it");
  }

  std::unique_ptr<Kernel> compile(const std::string& name, const std::string& source) override {
    return built(
        made<cl::Program>("reading a kernel", context_, std::string(dialect) + source, false),
        name);
  }

  std::unique_ptr<Kernel> load(const std::string& name, const std::string& binary) override {
    const cl::Program::Binaries binaries{{binary.begin(), binary.end()}};
    return built(
        made<cl::Program>("reading a kernel", context_, std::vector{device_}, binaries, nullptr),
        name);
  }

  std::string fingerprint() const override {
    const cl::Platform platform(device_.getInfo<CL_DEVICE_PLATFORM>());
    return fmt::format("{}\n{}\n{}\n{}\n{}{}", platform.getInfo<CL_PLATFORM_VERSION>(),
                       device_.getInfo<CL_DEVICE_NAME>(), device_.getInfo<CL_DEVICE_VERSION>(),
                       device_.getInfo<CL_DRIVER_VERSION>(), options(), dialect);
  }

  void launch(Kernel& compiled, std::span<const Argument> arguments, Size groups,
              Size group_size) override {
    cl::Kernel& kernel = static_cast<ClKernel&>(compiled).kernel;
    for (cl_uint position = 0; const Argument& argument : arguments) {
      const auto set = [&]<class T>(T value) {
        if constexpr (std::is_pointer_v<T>) {
          return kernel.setArg(position++, buffer_of(*value));
        } else {
          return kernel.setArg(position++, value);
        }
      };
      check(std::visit(set, argument), "setting an argument");
    }
    check(queue().enqueueNDRangeKernel(kernel, cl::NullRange, groups * group_size, group_size),
          "a launch");
  }

  bool multiply(const Product& p) override {
    // CLBlast's kernels count elements in 32 bits.
    const auto fits = [&](const Matrices& x, Size rows, Size columns) {
      return x.start + p.count * x.spacing + (x.is_transposed ? columns : rows) * x.leading <=
             INT32_MAX;
    };
    if (!fits(p.a, p.m, p.k) || !fits(p.b, p.k, p.n) || !fits(p.result, p.m, p.n)) return false;
    p.dtype == DType::f32 ? multiply_as<float>(p) : multiply_as<double>(p);
    return true;
  }

  std::unique_ptr<Marker> mark() override {
    auto marker = std::make_unique<ClMarker>();
    check(queue().enqueueMarkerWithWaitList(nullptr, &marker->event), "marking the queue");
    check(queue().flush(), "starting the queue");
    return marker;
  }

 private:
  const char* options() const {
    const bool can_round =
        (device_.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    return can_round ? "-w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
                     : "-w -cl-std=CL1.2";
  }

  std::unique_ptr<Kernel> built(const cl::Program& program, const std::string& name) const {
    if (program.build({device_}, options()) != CL_SUCCESS)
      fail("opencl: {} does not compile:\n{}", name,
           program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_));
    return std::make_unique<ClKernel>(made<cl::Kernel>("making a kernel", program, name.c_str()));
  }

  cl::CommandQueue& queue() {
    thread_local const LastWait last_wait;
    return queue_;
  }

  /// CLBlast's batched routine is right only below the size from which it takes its indirect path.
  /// On that one it ignores offsets and strides, and pads the depth too little for some devices.
  bool is_batched_rightly(const Product& p) const {
    std::unordered_map<std::string, std::size_t> parameters;
    check(static_cast<cl_int>(clblast::RetrieveParameters(
              device_(), "GemmRoutine",
              p.dtype == DType::f32 ? clblast::Precision::kSingle : clblast::Precision::kDouble,
              parameters)),
          "asking for CLBlast's parameters");
    const auto side = static_cast<Size>(parameters.at("XGEMM_MIN_INDIRECT_SIZE"));
    return p.m * p.n * p.k < side * side * side;
  }

  template <class T>
  void multiply_as(const Product& p) {
    const auto form = [](const Matrices& x) {
      return x.is_transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
    };
    const auto &a = p.a, &b = p.b, &c = p.result;
    const T kept = p.accumulates ? 1 : 0;
    // clang-format off
    if (is_batched_rightly(p)) {
      const clblast::StatusCode status = clblast::GemmStridedBatched<T>(
          clblast::Layout::kRowMajor, form(a), form(b), p.m, p.n, p.k, 1,
          buffer_of(*a.memory)(), a.start, a.leading, a.spacing,
          buffer_of(*b.memory)(), b.start, b.leading, b.spacing, kept,
          buffer_of(*c.memory)(), c.start, c.leading, c.spacing, p.count, &queue()());
      return check(static_cast<cl_int>(status), "CLBlast's product");
    }
    for (Size i = 0; i < p.count; ++i) {
      const clblast::StatusCode status = clblast::Gemm<T>(
          clblast::Layout::kRowMajor, form(a), form(b), p.m, p.n, p.k, 1,
          buffer_of(*a.memory)(), a.start + i * a.spacing, a.leading,
          buffer_of(*b.memory)(), b.start + i * b.spacing, b.leading, kept,
          buffer_of(*c.memory)(), c.start + i * c.spacing, c.leading, &queue()());
      check(static_cast<cl_int>(status), "CLBlast's product");
    }
    // clang-format on
  }

  cl::Device device_;
  cl::Context context_;
  cl::CommandQueue queue_;
};

}  // namespace

void spool_offer_devices(std::vector<Offer>& offers) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (!compiles_kernels(device)) continue;
      offers.push_back(
          {.description = device.getInfo<CL_DEVICE_NAME>(),
           .is_gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0,
           .has_f64 = device.getInfo<CL_DEVICE_DOUBLE_FP_CONFIG>() != 0,
           .group_size = group_size_of(device),
           .most_arguments =
               std::min<std::size_t>(device.getInfo<CL_DEVICE_MAX_PARAMETER_SIZE>(), 4096) / 8,
           .memory = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
           .largest_block = device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(),
           .open = [device] { return std::make_unique<OpenCl>(device); }});
    }
  }
  if (offers.empty()) fail("no OpenCL platform has a device that compiles OpenCL C 1.2");
}

}  // namespace spool::detail::gpu
