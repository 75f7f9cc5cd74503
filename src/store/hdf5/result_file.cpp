#include "src/store/hdf5/result_file.h"

#include <algorithm>
#include <highfive/H5Utility.hpp>

#include <utility>
#include "src/base/hash.h"
#include "src/io/json.h"
#include "src/store/hdf5/hdf5_driver.h"
#include "src/store/hdf5/hdf5_table.h"

namespace patchsweep::store {
namespace {

// The columns of a table's index, which has a row for each block.
namespace block_index {
constexpr Field<int32_t> begin_item{"begin_item"};
constexpr Field<int32_t> begin_row{"begin_row"};
constexpr Field<int32_t> end_item{"end_item"};
constexpr Field<int32_t> end_row{"end_row"};
constexpr Field<int32_t> rows{"rows"};
constexpr Field<int64_t> checksum{"checksum"};
constexpr Field<std::string> text_runs{"text_runs"};  // the first release has none
}  // namespace block_index

template <class Body>
auto reading(const fs::path& path, const Body& body) {
  const HighFive::SilenceHDF5 quiet;
  try {
    return body();
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    throw Damaged(
        "{} is damaged ({}); restore it, or run the study again with --verify, which sets it aside and "
        "computes what is lost",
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

struct StoredTable {
  Hdf5Table table;
  std::string name;
  fs::path path;

  Columns read_block(int64_t first, int64_t rows, const std::string& text_runs, int64_t checksum) const {
    return reading(path, [&] {
      Columns columns = table.read(first, rows, decode_text_runs(text_runs, rows));
      if (columns.checksum() != checksum)
        throw Error("rows {} to {} of '{}' fail their checksum", first, first + rows - 1, name);
      return columns;
    });
  }
};

std::vector<BlockSource> read_index(const HighFive::File& file, const std::string& name,
                                    const SealedFile& bytes) {
  const HighFive::Group group = file.getGroup(name);
  const Hdf5Table blocks = Hdf5Table::open(group.getGroup("blocks"));
  const Columns index = blocks.read(0, blocks.rows());
  if (index.checksum() != group.getAttribute("blocks_checksum").read<int64_t>())
    throw Error("the index of '{}' fails its checksum", name);
  const auto table = std::make_shared<StoredTable>(Hdf5Table::open(group), name, bytes.path());
  // Without a seal, only reading the columns themselves shows whether they were edited.
  const bool has_text_runs = bytes.has_seal() && index.find(block_index::text_runs.name) != nullptr;
  const bool is_filled = file.getAttribute("merged").read<int>() != 0;
  std::vector<BlockSource> sources;
  int64_t first = 0;
  for (int64_t block = 0; block < index.rows(); ++block) {
    const auto value = [&](auto column) { return index.get(column)[block]; };
    const int64_t rows = value(block_index::rows);
    const int64_t checksum = value(block_index::checksum);
    const std::string text_runs = has_text_runs ? value(block_index::text_runs) : "";
    sources.push_back({.span = {{value(block_index::begin_item), value(block_index::begin_row)},
                                {value(block_index::end_item), value(block_index::end_row)}},
                       .rows = rows,
                       .read = [=] { return table->read_block(first, rows, text_runs, checksum); },
                       .is_filled = is_filled});
    first += rows;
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

// Calls `use` for each block, or for each stretch of small blocks that touch.
void read_joined(const std::vector<BlockSource>& blocks, int64_t bytes_to_join,
                 const std::function<void(const Span&, Columns)>& use) {
  Columns joined;
  int64_t bytes = 0;
  for (auto block = blocks.begin(), first = block; block != blocks.end(); ++block) {
    Columns columns = block->read();
    bytes += columns.bytes();
    append_rows(joined, std::move(columns));
    if (block + 1 != blocks.end() && block[1].span.begin == block->span.end && bytes < bytes_to_join)
      continue;
    use({first->span.begin, block->span.end}, std::exchange(joined, {}));
    first = block + 1;
    bytes = 0;
  }
}

void write_table(HighFive::Group group, const std::vector<BlockSource>& blocks, ResultFile::Kind kind,
                 const SealedFile& bytes) {
  int64_t total = 0;
  for (const BlockSource& block : blocks) total += block.rows;
  std::optional<Hdf5Table> table;
  Columns index;
  // HDF5 is slow to start a read or a write, so small blocks go together.
  constexpr int64_t bytes_at_once = 1 << 20;
  Columns pending;
  int64_t pending_bytes = 0;
  int64_t written = 0;
  read_joined(blocks, kind == ResultFile::Kind::merged ? bytes_at_once : 0,
              [&](const Span& span, Columns columns) {
                if (!table) table = Hdf5Table::create(group, columns, total);
                index.push(block_index::begin_item, span.begin.item);
                index.push(block_index::begin_row, span.begin.row);
                index.push(block_index::end_item, span.end.item);
                index.push(block_index::end_row, span.end.row);
                index.push(block_index::rows, columns.rows());
                index.push(block_index::checksum, columns.checksum());
                index.push(block_index::text_runs, encode_text_runs(columns));
                pending_bytes += columns.bytes();
                append_rows(pending, std::move(columns));
                if (pending_bytes < bytes_at_once && span.end != blocks.back().span.end) return;
                table->write(written, pending);
                bytes.check_writes();
                written += pending.rows();
                pending = {};
                pending_bytes = 0;
              });
  Hdf5Table::create(group.createGroup("blocks"), index, index.rows()).write(0, index);
  group.createAttribute("blocks_checksum", index.checksum());
}

std::vector<std::string> tables_in(const HighFive::File& file) {
  return io::parse_json(file.getAttribute("tables").read<std::string>());
}

// True unless `body` meets damage.
bool is_whole(const fs::path& path, const std::function<void()>& body) {
  try {
    reading(path, body);
    return true;
  } catch (const Damaged&) {
    return false;
  }
}

}  // namespace

ResultFile ResultFile::open(const fs::path& path) {
  const auto bytes = std::make_shared<SealedFile>(path);
  return reading(path, [&] {
    const HighFive::File file = open_hdf5(bytes, HighFive::File::ReadOnly);
    ResultFile result{.manifest = read_manifest(file, path)};
    for (const std::string& name : tables_in(file)) result.contents[name] = read_index(file, name, *bytes);
    return result;
  });
}

std::optional<ResultFile> ResultFile::salvage(const fs::path& path) {
  std::optional<ResultFile> saved;
  is_whole(path, [&] {
    const auto bytes = std::make_shared<SealedFile>(path);
    const HighFive::File file = open_hdf5(bytes, HighFive::File::ReadOnly);
    saved = {.manifest = read_manifest(file, path)};
    for (const std::string& name : tables_in(file)) {
      std::vector<BlockSource>& blocks = saved->contents[name];
      is_whole(path, [&] { blocks = read_index(file, name, *bytes); });
      std::erase_if(blocks, [&](const BlockSource& block) { return !is_whole(path, block.read); });
    }
  });
  return saved;
}

void ResultFile::write(const fs::path& path, io::Disk& disk, Kind kind) const {
  const HighFive::SilenceHDF5 quiet;
  const auto bytes = std::make_shared<SealedFile>(path, disk);
  try {
    HighFive::File file = open_hdf5(bytes, HighFive::File::Truncate);
    const std::string text = manifest.to_json();
    file.createAttribute("format_version", run_format_version);
    file.createAttribute("manifest", text);
    file.createAttribute("manifest_checksum", hash_bytes(text).hex());
    file.createAttribute("merged", kind == Kind::merged ? 1 : 0);
    io::Json tables = io::Json::array();
    for (const auto& [name, blocks] : contents) {
      if (blocks.empty()) continue;
      write_table(file.createGroup(name), blocks, kind, *bytes);
      tables.push_back(name);
    }
    file.createAttribute("tables", tables.dump());
    file.flush();  // closing would not report a failure
  } catch (const HighFive::Exception& error) {
    bytes->check_writes();
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
  bytes->seal();
}

Contents contents_of(std::vector<Block> blocks) {
  Contents contents;
  for (Block& block : blocks) {
    const auto columns = std::make_shared<Columns>(std::move(block.columns));
    contents[block.table].push_back({block.span, columns->rows(), [columns] { return std::move(*columns); }});
  }
  put_in_order(contents);
  return contents;
}

std::string hdf5_version() { return fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE); }

void put_in_order(Contents& contents) {
  for (auto& [name, blocks] : contents) {
    std::ranges::stable_sort(blocks, [](const BlockSource& first, const BlockSource& second) {
      if (first.span.begin != second.span.begin) return first.span.begin < second.span.begin;
      return first.span.end > second.span.end;  // the longest comes first
    });
    RowAddress reached;
    std::erase_if(blocks, [&](const BlockSource& block) {
      if (block.span.begin < reached) return true;
      reached = block.span.end;
      return false;
    });
  }
}

}  // namespace patchsweep::store
