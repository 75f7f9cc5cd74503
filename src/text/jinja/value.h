#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "src/base/error.h"
#include "src/text/tokenizer/traced_text.h"

namespace patchsweep::text::jinja {

class Value;
struct Arguments;

struct Undefined {};
struct None {};
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;  // in order of insertion
using Function = std::function<Value(const Arguments&)>;

// Far above any chat template's needs. They make a runaway template an error instead of a hang or a crash.
inline constexpr size_t longest_text = size_t{1} << 26;
inline constexpr size_t longest_list = 100'000;
inline constexpr int deepest_nesting = 100;
inline constexpr int64_t most_steps = 1'000'000;

// A Python value, as far as templates can tell. Copies share their list, dictionary or function.
class Value {
 public:
  Value() = default;
  Value(None none) : data_(none) {}
  Value(bool truth) : data_(truth) {}
  Value(int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(TracedText text);
  Value(std::string text) : Value(TracedText(std::move(text))) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List list);
  Value(Dict dict);
  Value(Function function) : data_(std::make_shared<Function>(std::move(function))) {}

  template <class Type>
  bool is() const {
    return get<Type>() != nullptr;
  }

  // Null if the value is of another type.
  template <class Type>
  const Type* get() const {
    if constexpr (std::is_scalar_v<Type> || std::is_empty_v<Type>) {
      return std::get_if<Type>(&data_);
    } else {
      const auto* shared = std::get_if<std::shared_ptr<Type>>(&data_);
      return shared == nullptr ? nullptr : shared->get();
    }
  }

  const TracedText& text() const;
  int64_t integer() const;
  std::optional<double> number() const;
  Value call(const Arguments& arguments) const;

  bool truthy() const;
  std::string_view type_name() const;
  TracedText str() const;
  TracedText repr() const;
  List elements() const;
  Value item(const Value& key) const;
  void set_attribute(const std::string& name, Value value) const;

  bool operator==(const Value& other) const;

 private:
  std::variant<Undefined, None, bool, int64_t, double, std::shared_ptr<TracedText>, std::shared_ptr<List>,
               std::shared_ptr<Dict>, std::shared_ptr<Function>>
      data_;
  int depth_ = 0;  // of the lists and dictionaries within
};

struct Arguments {
  List positional;
  Dict named;

  Value get(size_t position, std::string_view name, const Value& fallback = {}) const;
};

const Value* find(const Dict& dict, std::string_view key);
void assign(Dict& dict, const std::string& key, Value value);

// `text` between quotes, with JSON's escapes or Python's.
TracedText quote(const TracedText& text, bool as_json);

}  // namespace patchsweep::text::jinja
