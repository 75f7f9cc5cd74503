// Encodes many prompts in one process, for the comparisons with tokenizers and jinja2.
// Usage: text-probe MODEL_FOLDER TEMPLATE_ARGUMENTS, with a JSON object on each line of input and of output.

#include <iostream>

#include "src/io/json.h"
#include "src/text/chat/prompt_encoder.h"

namespace patchsweep {
namespace {

ExitStatus answer_requests(const PromptEncoder& encoder) {
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = parse_json(line);
    PromptText text{.user = {{.text = request.at("user")}}, .chat = value_or(request, "chat", false)};
    if (has(request, "system")) text.system = Pieces{{.text = request["system"]}};
    const EncodedPrompt prompt = encoder.encode(text);
    Json reply{{"text", prompt.text}, {"ids", ids_of(prompt.tokens)}, {"offsets", Json::array()}};
    for (const Token& token : prompt.tokens) reply["offsets"].push_back({token.range.begin, token.range.end});
    std::cout << reply.dump() << '\n';
  }
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep

int main(int count, char** arguments) {
  if (count != 3) return 2;
  return static_cast<int>(
      patchsweep::report_errors([&] { return patchsweep::answer_requests({arguments[1], arguments[2]}); }));
}
