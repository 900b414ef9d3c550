#include <nlohmann/json.hpp>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>

// Models as Hugging Face keeps them: a folder, whose weights may be split over several files.
namespace spool::detail {

namespace fs = std::filesystem;

namespace {

/// The file of each tensor.
std::map<std::string, std::string> read_weight_map(const fs::path& index) {
  FileInput input(index);
  const auto document = nlohmann::json::parse(input.read_text(input.remaining()));
  if (!document.contains("weight_map"))
    fail("it has no \"weight_map\", so it is not an index of shards; pass the model's folder");
  return document["weight_map"].get<std::map<std::string, std::string>>();
}

Catalogue open_shard(const fs::path& folder, const fs::path& name) {
  if (name.is_absolute() || std::ranges::count(name, fs::path("..")) > 0)
    fail("the shard {} lies outside its folder", name.string());
  if (!fs::exists(folder / name))
    fail("the shard {} is missing; download the whole model again", name.string());
  const fs::path shard = folder / name;
  return naming(shard, [&] { return format_of(shard); }) == Format::torch ? open_torch(shard)
                                                                          : open_safetensors(shard);
}

/// As in `model-00001-of-00002.safetensors`.
bool is_one_of_several(const fs::path& file) {
  const std::string name = file.stem();
  const std::size_t of = name.rfind("-of-");
  return file.extension() == ".safetensors" && of != std::string::npos && of > 0 &&
         std::isdigit(static_cast<unsigned char>(name[of - 1])) != 0 &&
         std::strtoul(name.c_str() + of + 4, nullptr, 10) > 1;
}

}  // namespace

Catalogue open_shards(const fs::path& index) {
  return naming(index, [&] {
    Catalogue all;
    std::map<std::string, Catalogue> shards;
    for (const auto& [name, file] : read_weight_map(index)) {
      if (!shards.contains(file)) shards[file] = open_shard(index.parent_path(), file);
      all.readers.insert(shards[file].readers.extract(name));
    }
    // The index decides between two shards. Otherwise, as in transformers, what they hold counts.
    std::map<std::string, std::string> unlisted;
    for (auto& [file, shard] : shards) {
      for (auto& [name, read] : shard.readers) {
        if (unlisted.contains(name))
          fail("{} and {} both hold {}, and it puts that in neither", unlisted[name], file, name);
        if (all.readers.emplace(name, std::move(read)).second) unlisted[name] = file;
      }
      all.metadata.merge(shard.metadata);
    }
    return all;
  });
}

fs::path weights_in(const fs::path& folder) {
  // In the order in which transformers looks. A link whose target is gone counts, to be reported.
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(fs::symlink_status(folder / name))) return folder / name;
  }
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      const std::string name = file.filename();
      if (name.ends_with(ending) && !name.starts_with('.')) found.push_back(file);
    }
    if (found.size() == 1 && is_one_of_several(found[0])) {
      fail(
          "{} is one of several shards, but the others and their index are missing; download the "
          "whole model again",
          found[0].filename().string());
    }
    if (found.size() == 1) return found[0];
    if (found.size() > 1) {
      fail("it has {} *{} files, but neither model.safetensors nor its index; name one",
           found.size(), ending);
    }
  }
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (fs::exists(fs::symlink_status(folder / name))) return folder / name;
  }
  fail("it is a folder with no safetensors file, and no pytorch_model.bin");
}

}  // namespace spool::detail
