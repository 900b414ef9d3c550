#include <filesystem>
#include <list>

#include <dlfcn.h>

#include <spool/tensor/backends/gpu/plugins.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool::detail::gpu {
namespace {

std::filesystem::path folder_of_library() {
  static const int anchor = 0;
  Dl_info library{};
  dladdr(&anchor, &library);
  std::error_code ignored;
  const auto folder = std::filesystem::absolute(library.dli_fname, ignored).parent_path();
  // The builds for newer processors lie two folders down.
  return folder.parent_path().filename() == "glibc-hwcaps" ? folder.parent_path().parent_path()
                                                           : folder;
}

/// Found before the program can change its working folder.
const std::filesystem::path& plugin_folder = *new auto(folder_of_library());

std::vector<Offer> offers_of(std::string_view name) {
  const auto path = plugin_folder / fmt::format("libspool_{}.so." SPOOL_VERSION, name);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    fail("spool was built without it, for there is no {}", path.string());
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library == nullptr ? nullptr : dlsym(library, "spool_offer_devices");
  if (entry == nullptr) fail("{}", dlerror());
  std::vector<Offer> offers;
  reinterpret_cast<decltype(&spool_offer_devices)>(entry)(offers);
  std::list<Offer> gpus_first(offers.begin(), offers.end());
  gpus_first.sort([](const Offer& a, const Offer& b) { return a.is_gpu && !b.is_gpu; });
  return {gpus_first.begin(), gpus_first.end()};
}

}  // namespace

std::span<Plugin> Plugin::all() {
  static auto* const plugins = new std::array{
      Plugin("cuda",
             "NVIDIA's driver, and build spool where CMake finds the CUDA toolkit, 12 or later"),
      Plugin("opencl",
             "your GPU's OpenCL driver, or pocl-opencl-icd for the CPU, and build spool with "
             "ocl-icd-opencl-dev, opencl-clhpp-headers and libclblast-dev")};
  return *plugins;
}

const std::vector<Gpu*>& Plugin::devices() {
  if (const std::scoped_lock lock(loading_); !is_loaded_) {
    try {
      for (Offer& offer : offers_of(name_))
        devices_.push_back(new Gpu(fmt::format("{}:{}", name_, devices_.size()), std::move(offer)));
    } catch (const std::runtime_error& error) {
      trouble_ = fmt::format("{}; install {}", message_of(error), packages_);
    } catch (const std::bad_alloc&) {
      trouble_ = "its driver ran out of memory as it started";
    }
    is_loaded_ = true;
  }
  return devices_;
}

const std::string& Plugin::trouble() {
  devices();
  return trouble_;
}

void Plugin::release_cached_memory() {
  if (!is_loaded_) return;
  for (Gpu* gpu : devices_) gpu->allocator().release();
}

}  // namespace spool::detail::gpu
