#include "src/text/jinja/expression.h"

#include "src/base/strings.h"
#include "src/text/jinja/builtins.h"
#include "src/text/jinja/methods.h"
#include "src/text/jinja/operators.h"

namespace patchsweep::text::jinja {
namespace {

using Kind = Lexeme::Kind;
using ArgumentList = std::function<Arguments(const Scope&)>;

Expression constant(Value value) {
  return [value = std::move(value)](const Scope&) { return value; };
}

Expression binary(std::string symbol, Expression left, Expression right) {
  return [symbol = std::move(symbol), left = std::move(left), right = std::move(right)](const Scope& scope) {
    Value first = left(scope);
    if (symbol == "and" || symbol == "or") return first.truthy() == (symbol == "or") ? first : right(scope);
    return apply_operator(symbol, first, right(scope));
  };
}

Expression negation(Expression operand) {
  return [operand = std::move(operand)](const Scope& scope) { return Value(!operand(scope).truthy()); };
}

// Recursive descent, one method for each level of Jinja's precedence, loosest first.
class ExpressionParser {
 public:
  explicit ExpressionParser(Lexemes& lexemes) : in_(lexemes) {}

  Expression conditional() {
    const Nesting nesting(depth_);
    Expression chosen = disjunction();
    if (!in_.accept("if")) return chosen;
    const Expression condition = disjunction();
    const Expression otherwise = in_.accept("else") ? conditional() : constant({});
    return [=](const Scope& scope) { return condition(scope).truthy() ? chosen(scope) : otherwise(scope); };
  }

  Expression disjunction() { return chain({"or"}, &ExpressionParser::conjunction); }

 private:
  Expression conjunction() { return chain({"and"}, &ExpressionParser::inversion); }

  Expression inversion() {
    if (!in_.accept("not")) return comparison();
    const Nesting nesting(depth_);
    return negation(inversion());
  }

  Expression comparison() {
    Expression left = sum();
    Expression all;
    while (true) {
      const bool negated = in_.sees("not") && in_.sees("in", 1) && in_.accept("not");
      if (!sees_any({"==", "!=", "<", "<=", ">", ">=", "in"})) return all ? all : left;
      const std::string symbol = (negated ? "not " : "") + take_operator();
      Expression right = sum();
      Expression link = binary(symbol, std::move(left), right);
      all = all ? binary("and", std::move(all), std::move(link)) : std::move(link);
      left = std::move(right);
    }
  }

  Expression sum() { return chain({"+", "-"}, &ExpressionParser::concatenation); }
  Expression concatenation() { return chain({"~"}, &ExpressionParser::product); }
  Expression product() { return chain({"*", "/", "//", "%"}, &ExpressionParser::power); }
  Expression power() { return chain({"**"}, &ExpressionParser::filtered); }

  Expression filtered() {
    Expression input = signed_operand();
    while (sees_any({"|", "is"}))
      input = take_operator() == "|" ? filter(std::move(input)) : test(std::move(input));
    return input;
  }

  Expression filter(Expression input) {
    std::string name = in_.expect_name();
    return [input = std::move(input), name = std::move(name), given = arguments()](const Scope& scope) {
      return apply_filter(name, input(scope), given(scope));
    };
  }

  Expression test(Expression input) {
    const bool negated = in_.accept("not");
    std::string name = lower(in_.expect_name());
    const Kind next = in_.peek().kind;
    const bool has_bare_argument = next == Kind::string || next == Kind::number || sees_any({"[", "{"}) ||
                                   (next == Kind::name && !sees_any({"else", "or", "and", "if", "is"}));
    ArgumentList given;
    if (has_bare_argument) {
      given = [only = postfixed()](const Scope& scope) { return Arguments{.positional = {only(scope)}}; };
    } else {
      given = arguments();
    }
    return [input = std::move(input), name = std::move(name), given = std::move(given), negated](
               const Scope& scope) { return Value(apply_test(name, input(scope), given(scope)) != negated); };
  }

  Expression signed_operand() {
    if (!sees_any({"-", "+"})) return postfixed();
    const Nesting nesting(depth_);
    std::string sign = take_operator();
    return binary(std::move(sign), constant(int64_t{0}), signed_operand());
  }

  Expression postfixed() {
    Expression object = primary();
    while (sees_any({".", "[", "("})) {
      count_operator();
      if (in_.accept(".")) {
        object = attribute(std::move(object));
      } else if (in_.accept("[")) {
        object = subscript(std::move(object));
      } else {
        object = [callee = std::move(object), given = arguments()](const Scope& scope) {
          return callee(scope).call(given(scope));
        };
      }
    }
    return object;
  }

  Expression attribute(Expression object) {
    const std::string name = in_.expect_name();
    if (!in_.sees("(")) {
      return [object = std::move(object), key = Value(name)](const Scope& scope) {
        return object(scope).item(key);
      };
    }
    return [object = std::move(object), name, given = arguments()](const Scope& scope) {
      const Value self = object(scope);
      const Arguments values = given(scope);
      if (auto result = call_method(self, name, values)) return *result;
      const Value member = self.item(name);
      if (!member.is<Function>())
        throw InputError("the method '{}' of {} is not supported", name, self.type_name());
      return member.call(values);
    };
  }

  Expression subscript(Expression object) {
    std::vector<Expression> parts;
    do parts.push_back(sees_any({":", "]"}) ? constant(None()) : conditional());
    while (parts.size() < 3 && in_.accept(":"));
    in_.expect("]");
    if (parts.size() == 2) parts.push_back(constant(None()));
    return [object = std::move(object), parts = std::move(parts)](const Scope& scope) {
      if (parts.size() == 1) return object(scope).item(parts[0](scope));
      return slice(object(scope), parts[0](scope), parts[1](scope), parts[2](scope));
    };
  }

  Expression primary() {
    if (in_.accept("(")) return parenthesized();
    if (in_.accept("[")) return list_until("]", {});
    if (in_.accept("{")) return dictionary();
    if (in_.peek().kind == Kind::string) {
      std::string text;
      while (in_.peek().kind == Kind::string) text += in_.take().text;
      return constant(text);
    }
    if (in_.peek().kind == Kind::number) {
      const std::string digits = in_.take().text;
      const auto whole = parse_integer(digits);
      return whole ? constant(*whole) : constant(parse_number(digits).value_or(0));
    }
    if (in_.peek().kind != Kind::name) in_.fail("a value");
    const std::string name = in_.take().text;
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "none" || name == "None") return constant(None());
    return [name](const Scope& scope) { return scope.lookup(name); };
  }

  Expression parenthesized() {
    if (in_.sees(")")) return list_until(")", {});
    Expression first = conditional();
    if (in_.accept(",")) return list_until(")", {first});
    in_.expect(")");
    return first;
  }

  Expression list_until(std::string_view closing, std::vector<Expression> elements) {
    separated_until(closing, [&] { elements.push_back(conditional()); });
    return [elements = std::move(elements)](const Scope& scope) {
      List values;
      for (const Expression& element : elements) values.push_back(element(scope));
      return Value(std::move(values));
    };
  }

  Expression dictionary() {
    std::vector<std::pair<Expression, Expression>> entries;
    separated_until("}", [&] {
      Expression key = conditional();
      in_.expect(":");
      entries.emplace_back(std::move(key), conditional());
    });
    return [entries = std::move(entries)](const Scope& scope) {
      Dict values;
      for (const auto& [key, value] : entries) assign(values, key(scope).str().text(), value(scope));
      return Value(std::move(values));
    };
  }

  // Empty if no parenthesis follows.
  ArgumentList arguments() {
    std::vector<std::pair<std::string, Expression>> listed;
    if (in_.accept("(")) {
      separated_until(")", [&] {
        std::string name = in_.sees("=", 1) ? in_.expect_name() : "";
        if (!name.empty()) in_.expect("=");
        listed.emplace_back(std::move(name), conditional());
      });
    }
    return [listed = std::move(listed)](const Scope& scope) {
      Arguments values;
      for (const auto& [name, value] : listed) {
        if (name.empty()) {
          values.positional.push_back(value(scope));
        } else {
          assign(values.named, name, value(scope));
        }
      }
      return values;
    };
  }

  void separated_until(std::string_view closing, const std::function<void()>& parse_one) {
    while (!in_.sees(closing)) {
      parse_one();
      if (!in_.accept(",")) break;
    }
    in_.expect(closing);
  }

  Expression chain(std::initializer_list<std::string_view> symbols,
                   Expression (ExpressionParser::*operand)()) {
    Expression left = (this->*operand)();
    while (sees_any(symbols)) {
      std::string symbol = take_operator();
      left = binary(std::move(symbol), std::move(left), (this->*operand)());
    }
    return left;
  }

  bool sees_any(std::initializer_list<std::string_view> words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return in_.sees(word); });
  }

  // Each operator nests one more call when the expression is evaluated.
  void count_operator() {
    constexpr int most_operators = 300;
    if (++operators_ > most_operators)
      in_.fail(fmt::format("at most {} operators in one expression", most_operators));
  }

  std::string take_operator() {
    count_operator();
    return in_.take().text;
  }

  Lexemes& in_;
  int depth_ = 0;
  int operators_ = 0;
};

}  // namespace

Expression parse_expression(Lexemes& lexemes) { return ExpressionParser(lexemes).conditional(); }

Expression parse_unconditional_expression(Lexemes& lexemes) {
  return ExpressionParser(lexemes).disjunction();
}

}  // namespace patchsweep::text::jinja
