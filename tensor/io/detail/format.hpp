#pragma once

#include <cstdint>
#include <filesystem>

namespace spool::detail {

enum class Format : std::uint8_t { npy, npz, safetensors, json };

/// Throws unless the file starts as `wanted` does, with a helpful message for what is often
/// mistaken for a tensor file.
void require_format(const std::filesystem::path& path, Format wanted);
[[noreturn]] void refuse_pickle();

}  // namespace spool::detail
