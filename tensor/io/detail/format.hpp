#pragma once

#include <cstdint>
#include <filesystem>

namespace spool::detail {

enum class Format : std::uint8_t { npy, npz, safetensors, json, torch };

/// By its first bytes. Throws if it is none of those.
Format format_of(const std::filesystem::path& path);

/// Throws unless the file starts as `wanted` does, with a helpful message for what is often
/// mistaken for a tensor file.
void require_format(const std::filesystem::path& path, Format wanted);

}  // namespace spool::detail
