#include "src/store/columns.h"

#include <algorithm>
#include <cmath>

#include "src/base/error.h"
#include "src/base/hash.h"

namespace patchsweep::store {
namespace {

// Calls `use` with the flat numbers or texts of a column, and how many of them make a row.
template <class Values, class Use>
auto visit_flat(Values& values, const Use& use) {
  return std::visit(
      [&]<class Kind>(Kind& held) {
        if constexpr (std::is_same_v<std::remove_const_t<Kind>, Vectors>) {
          return use(held.values, held.width);
        } else {
          return use(held, int64_t{1});
        }
      },
      values);
}

template <class Number>
std::string_view raw_bytes(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

}  // namespace

int64_t Column::rows() const {
  return visit_flat(values, [](const auto& flat, int64_t width) { return std::ssize(flat) / width; });
}

void Column::resize(int64_t rows) {
  visit_flat(values, [&](auto& flat, int64_t width) { flat.resize(rows * width); });
}

void Column::copy_row(int64_t to, const Column& other, int64_t from) {
  visit_flat(values, [&]<class Flat>(Flat& flat, int64_t width) {
    visit_flat(other.values, [&]<class Other>(const Other& source, int64_t) {
      if constexpr (std::is_same_v<Flat, Other>) {
        std::copy_n(source.begin() + from * width, width, flat.begin() + to * width);
      } else {
        throw Error("the column '{}' has two types", name);
      }
    });
  });
}

std::string Column::text(int64_t row) const {
  return visit_flat(values, [&]<class Value>(const std::vector<Value>& flat, int64_t width) {
    const Value& value = flat[row * width];
    if constexpr (std::is_floating_point_v<Value>) {
      if (std::isnan(value)) return std::string();
    }
    return fmt::to_string(value);
  });
}

int64_t Columns::bytes() const {
  int64_t total = 0;
  for (const Column& column : all) {
    visit_flat(column.values, [&]<class Value>(const std::vector<Value>& flat, int64_t) {
      total += std::ssize(flat) * static_cast<int64_t>(sizeof(Value));
      if constexpr (std::is_same_v<Value, std::string>) {
        for (const std::string& text : flat) total += std::ssize(text);
      }
    });
  }
  return total;
}

int64_t Columns::checksum() const {
  Hasher hasher;
  for (const Column& column : all) {
    visit_flat(column.values, [&]<class Value>(const std::vector<Value>& flat, int64_t) {
      if constexpr (std::is_same_v<Value, std::string>) {
        hasher.add(column.name, flat);
      } else {
        hasher.add(column.name, hash_bytes(raw_bytes(flat)));
      }
    });
  }
  return static_cast<int64_t>(hasher.digest().low);
}

const Column* Columns::find(std::string_view name) const {
  const auto found = std::ranges::find(all, name, &Column::name);
  return found == all.end() ? nullptr : &*found;
}

const Column& Columns::at(std::string_view name) const {
  const Column* column = find(name);
  if (column == nullptr) throw Error("the results have no column '{}'", name);
  return *column;
}

std::span<const float> Columns::vector(Field<Vectors> field, int64_t row) const {
  const auto& vectors = std::get<Vectors>(at(field.name).values);
  return std::span(vectors.values).subspan(row * vectors.width, vectors.width);
}

void Columns::push(Field<Vectors> field, std::span<const float> vector) {
  auto column = std::ranges::find(all, field.name, &Column::name);
  if (column == all.end())
    column = all.insert(column, {std::string(field.name), Vectors{.width = std::ssize(vector)}});
  std::vector<float>& values = std::get<Vectors>(column->values).values;
  values.insert(values.end(), vector.begin(), vector.end());
}

}  // namespace patchsweep::store
