#include "src/store/hdf5/hdf5_table.h"

#include <H5DSpublic.h>

#include <algorithm>
#include <memory_resource>
#include <numeric>

#include "src/base/error.h"

namespace patchsweep::store {
namespace {

using HighFive::DataSet;
using HighFive::DataSpace;

// A variable may be named anything, but a dataset may not.
std::string dataset_name(const std::string& column) {
  const bool is_taken = column == "row" || column == "blocks" || column == ".";
  std::string name;
  for (const char letter : column) {
    name += letter == '/' || letter == '%' || (is_taken && name.empty()) ? fmt::format("%{:02X}", letter)
                                                                         : std::string(1, letter);
  }
  return name.empty() ? "%" : name;
}

DataSet create_coordinate(HighFive::Group& group, const char* name, int64_t length) {
  DataSet dataset = length > std::numeric_limits<int32_t>::max()
                        ? group.createDataSet<int64_t>(name, DataSpace(length))
                        : group.createDataSet<int32_t>(name, DataSpace(length));
  constexpr int64_t step = 1 << 20;
  for (int64_t first = 0; first < length; first += step) {
    std::vector<int64_t> numbers(std::min(step, length - first));
    std::iota(numbers.begin(), numbers.end(), first);
    dataset.select({static_cast<size_t>(first)}, {numbers.size()}).write(numbers);
  }
  if (H5DSset_scale(dataset.getId(), name) < 0) throw Error("HDF5 could not make the coordinate '{}'", name);
  return dataset;
}

void attach(const DataSet& dataset, unsigned axis, const DataSet& coordinate) {
  if (H5DSattach_scale(dataset.getId(), coordinate.getId(), axis) < 0)
    throw Error("HDF5 could not attach a coordinate");
}

Column::Values empty_values_for(const DataSet& dataset) {
  const HighFive::DataType type = dataset.getDataType();
  if (const auto shape = dataset.getDimensions(); shape.size() == 2)
    return Vectors{.width = std::max<int64_t>(1, shape[1])};
  if (type.getClass() == HighFive::DataTypeClass::String) return std::vector<std::string>();
  if (type.getClass() == HighFive::DataTypeClass::Float) return std::vector<double>();
  if (type.getSize() == sizeof(int64_t)) return std::vector<int64_t>();
  return std::vector<int32_t>();
}

HighFive::Selection select_rows(const DataSet& dataset, const Column& column, size_t first) {
  const auto count = static_cast<size_t>(column.rows());
  if (const auto* vectors = std::get_if<Vectors>(&column.values)) {
    return dataset.select({first, 0}, {count, static_cast<size_t>(vectors->width)});
  }
  return dataset.select({first}, {count});
}

// Has HDF5 put the texts that it reads into one pool, which frees them all at once.
struct IntoPool {
  std::pmr::monotonic_buffer_resource* pool;

  void apply(hid_t properties) const {
    const auto allocate = [](size_t bytes, void* from) {
      return static_cast<std::pmr::monotonic_buffer_resource*>(from)->allocate(bytes, 1);
    };
    H5Pset_vlen_mem_manager(properties, allocate, pool, [](void*, void*) {}, nullptr);
  }
};

// Texts go in and out as plain pointers. Given strings, HighFive asks HDF5 about their type again for each
// one, which takes longer than the reading.
void read_texts(const HighFive::Selection& rows, std::vector<std::string>& texts) {
  std::pmr::monotonic_buffer_resource pool;
  HighFive::DataTransferProps transfer;
  transfer.add(IntoPool{&pool});
  std::vector<const char*> pointers(texts.size());
  rows.read_raw(pointers.data(), HighFive::create_datatype<std::string>(), transfer);
  for (size_t row = 0; row < texts.size(); ++row) {
    if (pointers[row] != nullptr) texts[row] = pointers[row];
  }
}

void write_texts(HighFive::Selection& rows, const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  rows.write_raw(pointers.data(), HighFive::create_datatype<std::string>());
}

}  // namespace

Hdf5Table Hdf5Table::create(HighFive::Group group, const Columns& example, int64_t rows) {
  Hdf5Table table;
  table.rows_ = rows;
  const DataSet row_numbers = create_coordinate(group, "row", rows);
  std::vector<std::string> names;
  for (const Column& column : example.all) {
    const auto create_dataset = [&]<class Values>(const Values& values) {
      if constexpr (std::is_same_v<Values, Vectors>) {
        DataSet dataset =
            group.createDataSet<float>(dataset_name(column.name), DataSpace(rows, values.width));
        // All the vectors of a table have one width.
        attach(dataset, 1,
               group.exist("dimension") ? group.getDataSet("dimension")
                                        : create_coordinate(group, "dimension", values.width));
        return dataset;
      } else {
        return group.createDataSet<typename Values::value_type>(dataset_name(column.name), DataSpace(rows));
      }
    };
    attach(table.datasets_.emplace_back(std::visit(create_dataset, column.values)), 0, row_numbers);
    names.push_back(column.name);
  }
  group.createAttribute("columns", names);
  return table;
}

Hdf5Table Hdf5Table::open(const HighFive::Group& group) {
  Hdf5Table table;
  table.rows_ = static_cast<int64_t>(group.getDataSet("row").getElementCount());
  for (const std::string& name : group.getAttribute("columns").read<std::vector<std::string>>()) {
    table.empty_.all.push_back(
        {name, empty_values_for(table.datasets_.emplace_back(group.getDataSet(dataset_name(name))))});
  }
  return table;
}

void Hdf5Table::write(int64_t first, const Columns& columns) {
  for (size_t i = 0; i < datasets_.size(); ++i) {
    HighFive::Selection rows = select_rows(datasets_[i], columns.all.at(i), first);
    std::visit(
        [&]<class Values>(const Values& values) {
          if constexpr (std::is_same_v<Values, Vectors>) {
            rows.write_raw(values.values.data());
          } else if constexpr (std::is_same_v<Values, std::vector<std::string>>) {
            write_texts(rows, values);
          } else {
            rows.write(values);
          }
        },
        columns.all[i].values);
  }
}

Columns Hdf5Table::read(int64_t first, int64_t count, TextColumns known) const {
  if (first < 0 || count < 0 || count > rows_ - first) throw Error("its index points past its rows");
  Columns columns = empty_;
  for (size_t i = 0; i < datasets_.size(); ++i) {
    if (const auto texts = known.find(columns.all[i].name); texts != known.end()) {
      columns.all[i].values = std::move(texts->second);
      continue;
    }
    columns.all[i].resize(count);
    const HighFive::Selection rows = select_rows(datasets_[i], columns.all[i], first);
    std::visit(
        [&]<class Values>(Values& values) {
          if constexpr (std::is_same_v<Values, Vectors>) {
            rows.read_raw(values.values.data());
          } else if constexpr (std::is_same_v<Values, std::vector<std::string>>) {
            read_texts(rows, values);
          } else {
            rows.read(values);
          }
        },
        columns.all[i].values);
  }
  return columns;
}

}  // namespace patchsweep::store
