#include "src/store/result_file.h"

#include <algorithm>
#include <highfive/H5Utility.hpp>

#include "src/base/hash.h"
#include "src/io/json.h"
#include "src/store/hdf5_table.h"

namespace patchsweep {
namespace {

// No file is changed once it has its name, and locks fail on some cluster file systems.
struct WithoutLocks {
  static void apply(hid_t properties) { H5Pset_file_locking(properties, false, true); }
};

HighFive::File open_hdf5(const fs::path& path, HighFive::File::AccessMode mode) {
  HighFive::FileAccessProps access;
  access.add(WithoutLocks());
  return HighFive::File(path.string(), mode, access);
}

template <class Body>
auto reading(const fs::path& path, const Body& body) {
  const HighFive::SilenceHDF5 quiet;
  try {
    return body();
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(
        "{} is damaged ({}); restore it, or move it away and run the study again to compute its rows anew",
        path.string(), error.what());
  }
}

Manifest read_manifest(const HighFive::File& file, const fs::path& path) {
  if (!file.hasAttribute("format_version"))
    throw InputError("{} was not written by patchsweep; choose another folder", path.string());
  const int version = file.getAttribute("format_version").read<int>();
  if (version > run_format_version) {
    throw InputError("{} has format {}, but this patchsweep reads up to {}; use a newer one", path.string(),
                     version, run_format_version);
  }
  const auto text = file.getAttribute("manifest").read<std::string>();
  if (hash_bytes(text).hex() != file.getAttribute("manifest_checksum").read<std::string>())
    throw Error("its manifest fails its checksum");
  return Manifest::from_json(text);
}

std::vector<BlockSource> read_index(const HighFive::File& file, const std::string& name,
                                    const fs::path& path) {
  const HighFive::Group group = file.getGroup(name);
  const Hdf5Table blocks = Hdf5Table::open(group.getGroup("blocks"));
  const Columns index = blocks.read(0, blocks.rows());
  if (index.checksum() != group.getAttribute("blocks_checksum").read<int64_t>())
    throw Error("the index of '{}' fails its checksum", name);
  const auto read_rows = std::make_shared<std::function<Columns(int64_t, int64_t, int64_t)>>(
      [table = Hdf5Table::open(group), name, path](int64_t first, int64_t rows, int64_t checksum) {
        return reading(path, [&] {
          Columns columns = table.read(first, rows);
          if (columns.checksum() != checksum)
            throw Error("rows {} to {} of '{}' fail their checksum", first, first + rows - 1, name);
          return columns;
        });
      });
  std::vector<BlockSource> sources;
  for (int64_t i = 0, first = 0; i < index.rows(); first += sources.back().rows, ++i) {
    const auto number = [&](const char* column) { return index.get<int32_t>(column)[i]; };
    sources.push_back(
        {.span = {{number("begin_item"), number("begin_row")}, {number("end_item"), number("end_row")}},
         .rows = number("rows"),
         .read = [read_rows, first, rows = number("rows"), checksum = index.get<int64_t>("checksum")[i]] {
           return (*read_rows)(first, rows, checksum);
         }});
  }
  return sources;
}

void append_rows(Columns& to, Columns from) {
  if (to.all.empty()) {
    to = std::move(from);
    return;
  }
  const auto append = [](auto& flat, auto& more) {
    flat.insert(flat.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
  };
  for (size_t i = 0; i < to.all.size(); ++i) {
    std::visit(
        [&]<class Values>(Values& values) {
          auto& more = std::get<Values>(from.all.at(i).values);
          if constexpr (std::is_same_v<Values, Vectors>) {
            append(values.values, more.values);
          } else {
            append(values, more);
          }
        },
        to.all[i].values);
  }
}

void write_table(HighFive::Group group, const std::vector<BlockSource>& blocks) {
  int64_t total = 0;
  for (const BlockSource& block : blocks) total += block.rows;
  std::optional<Hdf5Table> table;
  Columns index;
  // HDF5 is slow to start a write, so small blocks go together.
  constexpr int64_t bytes_at_once = 2 << 20;
  Columns pending;
  int64_t pending_bytes = 0;
  int64_t written = 0;
  for (const BlockSource& block : blocks) {
    const auto& [span, rows, read] = block;
    Columns columns = read();
    if (!table) table = Hdf5Table::create(group, columns, total);
    index.push<int32_t>("begin_item", span.begin.item);
    index.push<int32_t>("begin_row", span.begin.row);
    index.push<int32_t>("end_item", span.end.item);
    index.push<int32_t>("end_row", span.end.row);
    index.push<int32_t>("rows", rows);
    index.push<int64_t>("checksum", columns.checksum());
    pending_bytes += columns.bytes();
    append_rows(pending, std::move(columns));
    if (pending_bytes < bytes_at_once && &block != &blocks.back()) continue;
    table->write(written, pending);
    written += pending.rows();
    pending = {};
    pending_bytes = 0;
  }
  Hdf5Table::create(group.createGroup("blocks"), index, index.rows()).write(0, index);
  group.createAttribute("blocks_checksum", index.checksum());
}

}  // namespace

ResultFile ResultFile::open(const fs::path& path) {
  return reading(path, [&] {
    const HighFive::File file = open_hdf5(path, HighFive::File::ReadOnly);
    ResultFile result{.manifest = read_manifest(file, path)};
    for (const std::string name : parse_json(file.getAttribute("tables").read<std::string>())) {
      result.contents[name] = read_index(file, name, path);
    }
    return result;
  });
}

void ResultFile::write(const fs::path& path) const {
  const HighFive::SilenceHDF5 quiet;
  try {
    HighFive::File file = open_hdf5(path, HighFive::File::Truncate);
    const std::string text = manifest.to_json();
    file.createAttribute("format_version", run_format_version);
    file.createAttribute("manifest", text);
    file.createAttribute("manifest_checksum", hash_bytes(text).hex());
    Json tables = Json::array();
    for (const auto& [name, blocks] : contents) {
      if (blocks.empty()) continue;
      write_table(file.createGroup(name), blocks);
      tables.push_back(name);
    }
    file.createAttribute("tables", tables.dump());
    file.flush();  // closing would not report a full disk
  } catch (const HighFive::Exception& error) {
    throw Error("cannot write {} ({}); free some space and run the same command again", path.string(),
                error.what());
  }
}

std::string hdf5_version() { return fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE); }

void put_in_order(Contents& contents) {
  for (auto& [name, blocks] : contents) {
    std::ranges::stable_sort(blocks, {}, &BlockSource::span);
    RowAddress reached;
    std::erase_if(blocks, [&](const BlockSource& block) {
      if (block.span.begin < reached) return true;
      reached = block.span.end;
      return false;
    });
  }
}

}  // namespace patchsweep
