#include "src/text/jinja/template.h"

#include "src/text/jinja/builtins.h"
#include "src/text/jinja/expression.h"

namespace patchsweep::text::jinja {
namespace {

using Names = std::vector<std::string>;

// One name takes the value whole; several share out its elements.
void assign_names(Scope& scope, const Names& names, const Value& value) {
  const List parts = names.size() == 1 ? List{value} : value.elements();
  if (parts.size() != names.size())
    throw InputError("{} values cannot fill {} names", parts.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) assign(scope.variables, names[i], parts[i]);
}

Value loop_state(const List& elements, int64_t index) {
  const int64_t size = std::ssize(elements);
  return Dict{{"index0", index},
              {"index", index + 1},
              {"first", index == 0},
              {"last", index + 1 == size},
              {"length", size},
              {"revindex", size - index},
              {"revindex0", size - index - 1},
              {"previtem", index > 0 ? elements[index - 1] : Value()},
              {"nextitem", index + 1 < size ? elements[index + 1] : Value()}};
}

Value capture(const Statement& body, Scope scope) {
  const Nesting nesting(scope.effort.depth);
  TracedText output;
  body(scope, output);
  return output;
}

Statement printing(Expression value) {
  return [value = std::move(value)](Scope& scope, TracedText& output) {
    output += value(scope).str();
    if (output.size() > longest_text) throw InputError("its text grew past {} bytes", longest_text);
    return Flow::onward;
  };
}

class TemplateParser {
 public:
  explicit TemplateParser(std::string_view source) : in_(source) {}

  // Statements up to a tag that starts with one of `enders`, whose name is left unread; with none, up to the
  // end.
  Statement block(std::initializer_list<std::string_view> enders) {
    const Nesting nesting(depth_);
    std::vector<Statement> statements;
    const auto ends_block = [&](std::string_view name) { return in_.sees(name); };
    while (enders.size() > 0 || in_.peek().kind != Lexeme::Kind::end) {
      if (in_.peek().kind == Lexeme::Kind::text) {
        statements.push_back(printing([text = Value(in_.take().text)](const Scope&) { return text; }));
      } else if (in_.accept("{{")) {
        statements.push_back(printing(parse_expression(in_)));
        in_.expect("}}");
      } else if (!in_.accept("{%")) {
        in_.fail(fmt::format("'{}'", *std::prev(enders.end())));
      } else if (std::ranges::any_of(enders, ends_block)) {
        break;
      } else {
        statements.push_back(tag());
        in_.expect("%}");
      }
    }
    return [statements = std::move(statements)](Scope& scope, TracedText& output) {
      for (const Statement& statement : statements) {
        scope.count_step();
        if (const Flow flow = statement(scope, output); flow != Flow::onward) return flow;
      }
      return Flow::onward;
    };
  }

 private:
  Statement tag() {
    if (in_.accept("if")) return condition();
    if (in_.accept("for")) return loop();
    if (in_.accept("set")) return assignment();
    if (in_.accept("macro")) return macro();
    if (in_.accept("generation")) return body_until("endgeneration");
    if (in_.accept("break")) return [](Scope&, TracedText&) { return Flow::out_of_loop; };
    if (in_.accept("continue")) return [](Scope&, TracedText&) { return Flow::next_turn; };
    in_.fail("if, for, set, macro, break or continue");
  }

  Statement body(std::initializer_list<std::string_view> enders) {
    in_.expect("%}");
    return block(enders);
  }

  Statement body_until(std::string_view ender) {
    Statement statements = body({ender});
    in_.expect(ender);
    return statements;
  }

  Statement else_until(std::string_view ender) {
    if (in_.accept("else")) return body_until(ender);
    in_.expect(ender);
    return [](Scope&, TracedText&) { return Flow::onward; };
  }

  Statement condition() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression test = parse_expression(in_);
      branches.emplace_back(std::move(test), body({"elif", "else", "endif"}));
    } while (in_.accept("elif"));
    return
        [branches = std::move(branches), otherwise = else_until("endif")](Scope& scope, TracedText& output) {
          for (const auto& [test, branch] : branches) {
            if (test(scope).truthy()) return branch(scope, output);
          }
          return otherwise(scope, output);
        };
  }

  Names names() {
    Names listed;
    do listed.push_back(in_.expect_name());
    while (in_.accept(","));
    return listed;
  }

  Statement loop() {
    const Names targets = names();
    in_.expect("in");
    const Expression sequence = parse_unconditional_expression(in_);
    const Expression filter = in_.accept("if") ? parse_expression(in_) : nullptr;
    Statement turn = body({"else", "endfor"});
    return [=, turn = std::move(turn), otherwise = else_until("endfor")](Scope& scope, TracedText& output) {
      const auto scope_for = [&](const Value& element) {
        scope.count_step();
        Scope inner = scope.inner();
        assign_names(inner, targets, element);
        return inner;
      };
      List elements = sequence(scope).elements();
      if (filter)
        std::erase_if(elements, [&](const Value& element) { return !filter(scope_for(element)).truthy(); });
      if (elements.empty()) return otherwise(scope, output);
      for (int64_t i = 0; i < std::ssize(elements); ++i) {
        Scope inner = scope_for(elements[i]);
        assign(inner.variables, "loop", loop_state(elements, i));
        if (turn(inner, output) == Flow::out_of_loop) break;
      }
      return Flow::onward;
    };
  }

  Statement assignment() {
    const Names targets = names();
    const std::string attribute = in_.accept(".") ? in_.expect_name() : "";
    Expression value;
    if (in_.accept("=")) {
      value = parse_expression(in_);
    } else {
      value = [text = body_until("endset")](const Scope& scope) { return capture(text, scope.inner()); };
    }
    return [=, value = std::move(value)](Scope& scope, TracedText&) {
      if (attribute.empty()) {
        assign_names(scope, targets, value(scope));
      } else {
        scope.lookup(targets[0]).set_attribute(attribute, value(scope));
      }
      return Flow::onward;
    };
  }

  Statement macro() {
    const std::string name = in_.expect_name();
    std::vector<std::pair<std::string, Expression>> parameters;
    in_.expect("(");
    while (!in_.accept(")")) {
      std::string parameter = in_.expect_name();
      parameters.emplace_back(std::move(parameter), in_.accept("=") ? parse_expression(in_) : nullptr);
      in_.accept(",");
    }
    return [=, text = std::make_shared<Statement>(body_until("endmacro"))](Scope& scope, TracedText&) {
      // The macro sees the outermost scope, which alone is sure to outlive it.
      const Function call = [parameters, text, top = &scope.outermost()](const Arguments& arguments) {
        const Nesting nesting(top->effort.depth);
        Scope inner = top->inner();
        for (size_t i = 0; i < parameters.size(); ++i) {
          const auto& [parameter, fallback] = parameters[i];
          assign(inner.variables, parameter,
                 arguments.get(i, parameter, fallback ? fallback(inner) : Value()));
        }
        return capture(*text, std::move(inner));
      };
      assign(scope.variables, name, call);
      return Flow::onward;
    };
  }

  Lexemes in_;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) : body_(TemplateParser(source).block({})) {}

TracedText Template::render(Dict variables) const {
  for (auto& entry : global_functions()) variables.push_back(std::move(entry));
  Effort effort;
  Scope scope{.effort = effort, .variables = std::move(variables)};
  TracedText output;
  body_(scope, output);
  return output;
}

}  // namespace patchsweep::text::jinja
