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
  return open_safetensors(folder / name);
}

}  // namespace

Catalogue open_shards(const fs::path& index) {
  return naming(index, [&] {
    Catalogue all;
    std::map<std::string, Catalogue> shards;
    for (const auto& [name, file] : read_weight_map(index)) {
      if (!shards.contains(file)) shards[file] = open_shard(index.parent_path(), file);
      auto entry = shards[file].readers.extract(name);
      if (entry.empty()) fail("it puts {} in {}, which does not hold it", name, file);
      all.readers.insert(std::move(entry));
    }
    for (auto& [file, shard] : shards) {
      if (!shard.readers.empty())
        fail("{} holds {}, which it does not put there", file, shard.readers.begin()->first);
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
    if (found.size() == 1) return found[0];
    if (found.size() > 1) {
      fail("it has {} *{} files, but neither model.safetensors nor its index; name one",
           found.size(), ending);
    }
  }
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (fs::exists(folder / name)) naming(name, refuse_pickle);
  }
  fail("it is a folder with no safetensors file");
}

}  // namespace spool::detail
