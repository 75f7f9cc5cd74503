#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "src/base/span.h"

namespace patchsweep::store {

struct Vectors {
  int64_t width = 0;
  std::vector<float> values;  // row by row

  void serialize(auto& archive) { archive(width, values); }
};

// The name of a column whose values have this type.
template <class Value>
struct Field {
  std::string_view name;
};

struct Column {
  // 32 bits wherever they will do, since R has no larger integers.
  using Values = std::variant<std::vector<int32_t>, std::vector<int64_t>, std::vector<double>,
                              std::vector<std::string>, Vectors>;

  std::string name;
  Values values;

  int64_t rows() const;
  void resize(int64_t rows);
  void copy_row(int64_t to, const Column& other, int64_t from);

  // With all the digits that tell a float from its neighbours. NaN is empty.
  std::string text(int64_t row) const;

  void serialize(auto& archive) { archive(name, values); }
};

// Columns of one length.
struct Columns {
  std::vector<Column> all;

  int64_t rows() const { return all.empty() ? 0 : all.front().rows(); }
  int64_t bytes() const;
  int64_t checksum() const;

  const Column* find(std::string_view name) const;
  const Column& at(std::string_view name) const;

  template <class Value>
  const std::vector<Value>& get(Field<Value> field) const {
    return std::get<std::vector<Value>>(at(field.name).values);
  }

  std::span<const float> vector(Field<Vectors> field, int64_t row) const;

  // Appends to a column, which it adds if there is none.
  template <class Value>
    requires(!std::is_same_v<Value, Vectors>)
  void push(Field<Value> field, std::type_identity_t<Value> value) {
    auto column = all.begin();
    while (column != all.end() && column->name != field.name) ++column;
    if (column == all.end()) column = all.insert(column, {std::string(field.name), std::vector<Value>()});
    std::get<std::vector<Value>>(column->values).push_back(std::move(value));
  }

  void push(Field<Vectors> field, std::span<const float> vector);

  void serialize(auto& archive) { archive(all); }
};

// Some rows of a table: what is saved, checked and resumed as a whole.
struct Block {
  std::string table;
  Span span;
  Columns columns;
};

}  // namespace patchsweep::store
