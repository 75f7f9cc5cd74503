#pragma once

#include <string>
#include <vector>

#include "src/core/table.h"
#include "src/store/columns.h"

namespace patchsweep::store {

enum class ColumnType {
  integer,   // -1 stands for none
  identity,  // 64 bits of a hash
  number,    // NaN stands for none
  text,
  vector,     // not exported
  row_number  // exported, but not stored
};

enum class ColumnRole {
  bookkeeping,  // where the row stands
  variable,     // one of its item's values
  grid_axis,    // what its cell's patch does; a baseline has none
  grid_place,   // a grid axis whose values differ between models: the layer, the head and the token
  row_label,    // tells a cell's rows apart
  row_note,     // describes a row, but does not tell it from another
  outcome       // what a worker computes; rows of identical cells share it
};

struct ColumnSpec {
  std::string name;
  ColumnType type = ColumnType::text;
  ColumnRole role = ColumnRole::variable;

  ColumnSpec() = default;
  explicit ColumnSpec(std::string own_name, ColumnType own_type, ColumnRole own_role)
      : name(std::move(own_name)), type(own_type), role(own_role) {}

  template <class Value>
  ColumnSpec(Field<Value> field, ColumnRole own_role) : name(field.name), role(own_role) {
    if constexpr (std::is_same_v<Value, int32_t>) type = ColumnType::integer;
    if constexpr (std::is_same_v<Value, int64_t>) type = ColumnType::identity;
    if constexpr (std::is_same_v<Value, double>) type = ColumnType::number;
    if constexpr (std::is_same_v<Value, Vectors>) type = ColumnType::vector;
  }

  bool describes_patch() const { return role == ColumnRole::grid_axis || role == ColumnRole::grid_place; }
  bool operator==(const ColumnSpec&) const = default;
};

using Schema = std::vector<ColumnSpec>;

// The columns that more than one part of the program knows. A kind of job may have others of its own.
namespace field {

// Every job has these.
inline constexpr Field<int32_t> item{"item"};
inline constexpr Field<int32_t> item_row{"item_row"};
inline constexpr Field<int32_t> origin_item{"origin_item"};
inline constexpr Field<int32_t> origin_row{"origin_row"};
inline constexpr Field<int32_t> prompt_index{"prompt_index"};
inline constexpr Field<int64_t> cell{"cell"};
inline constexpr Field<int64_t> baseline{"baseline"};
inline constexpr Field<int32_t> patch{"patch"};
inline constexpr Field<std::string> site{"site"};
inline constexpr Field<int32_t> layer{"layer"};
inline constexpr Field<std::string> layer_set{"layer_set"};
inline constexpr Field<int32_t> token{"token"};
inline constexpr Field<std::string> token_set{"token_set"};
inline constexpr Field<std::string> token_text{"token_text"};
inline constexpr Field<std::string> token_role{"token_role"};
inline constexpr Field<std::string> token_variable{"token_variable"};
inline constexpr Field<double> scale{"scale"};
inline constexpr Field<int32_t> window{"window"};
inline constexpr Field<std::string> operation{"operation"};
inline constexpr Field<std::string> control{"control"};
inline constexpr Field<int32_t> draw{"draw"};

// A job that patches heads has these.
inline constexpr Field<int32_t> head{"head"};
inline constexpr Field<std::string> head_set{"head_set"};

// Some kinds have these.
inline constexpr Field<std::string> read_site{"read_site"};
inline constexpr Field<int32_t> read_layer{"read_layer"};
inline constexpr Field<int32_t> read_token{"read_token"};
inline constexpr Field<std::string> read_token_text{"read_token_text"};
inline constexpr Field<std::string> read_token_role{"read_token_role"};
inline constexpr Field<double> norm{"norm"};
inline constexpr Field<Vectors> activation{"activation"};
inline constexpr Field<int32_t> rank{"rank"};
inline constexpr Field<std::string> prediction{"prediction"};
inline constexpr Field<double> divergence{"divergence"};
inline constexpr Field<std::string> answer{"answer"};
inline constexpr Field<double> logprob{"logprob"};
inline constexpr Field<double> rewrite_score{"rewrite_score"};
inline constexpr Field<double> estimate{"estimate"};
inline constexpr Field<int32_t> sample{"sample"};
inline constexpr Field<std::string> text{"text"};
inline constexpr Field<std::string> thought_text{"thought_text"};
inline constexpr Field<int32_t> n_tokens{"n_tokens"};
inline constexpr Field<std::string> finish{"finish"};
inline constexpr Field<int32_t> prompt_tokens{"prompt_tokens"};
inline constexpr Field<std::string> served_by{"served_by"};
inline constexpr Field<std::string> fingerprint{"fingerprint"};
inline constexpr Field<double> perplexity{"perplexity"};

}  // namespace field

// What decides a job's columns.
struct JobShape {
  Schema own;  // those that its kind declares
  int patches = 0;
  bool has_operations = false;  // other than replacing
  bool has_controls = false;
  bool has_heads = false;

  // The exported columns, with those of these variables among them.
  Schema exported(const Row& variables = {}) const;

  // Stored for every job, but exported only where they vary: operation, control, draw and patch.
  static const Schema& optional_axes();

  // The outcome columns, with no rows. Vectors have this width.
  Columns empty_outcomes(int64_t width) const;
};

// The columns of a job whose manifest declares none, as in the runs of the first release.
Schema undeclared_columns(const std::string& kind, bool is_remote);

}  // namespace patchsweep::store
