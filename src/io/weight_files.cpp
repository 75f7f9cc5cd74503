#include "src/io/weight_files.h"

#include "src/io/json.h"

namespace patchsweep::io {

std::set<std::string> read_shard_names(const fs::path& index) {
  const Json content = read_json(index);
  return reading_json(index.string(), [&] {
    std::set<std::string> names;
    for (const Json& entry : content.at("weight_map")) {
      const std::string name = entry;
      if (!stays_inside(name))
        throw InputError("'{}' lies outside the model's folder; do not trust this copy", name);
      names.insert(name);
    }
    return names;
  });
}

}  // namespace patchsweep::io
