#pragma once

#include <string>

namespace spool::detail::gpu {

/// The newest architecture that NVRTC knows and that a GPU can run; 0 if the GPU is too old.
int cuda_target(int capability);

/// A kernel's source as an image for `cuModuleLoadData`, for a compute capability such as 90. That
/// is a cubin or, for a GPU that NVRTC does not know, PTX for its driver to finish.
std::string cuda_image(const std::string& name, const std::string& source, int capability);

/// All else that such an image depends on.
std::string cuda_fingerprint(int capability);

}  // namespace spool::detail::gpu
