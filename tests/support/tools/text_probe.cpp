// Encodes many prompts in one process, for the comparisons with tokenizers and jinja2.
// Usage: text-probe MODEL_FOLDER TEMPLATE_ARGUMENTS, with a JSON object on each line of input and of output.

#include <iostream>

#include "src/io/gguf.h"
#include "src/io/json.h"
#include "src/io/messages.h"
#include "src/text/chat/prompt_encoder.h"

namespace patchsweep {
namespace {

ExitStatus answer_requests(const text::PromptEncoder& encoder) {
  for (std::string line; std::getline(std::cin, line);) {
    const io::Json request = io::parse_json(line);
    text::PromptText text{.chat = io::value_or(request, "chat", false)};
    if (io::has(request, "system"))
      text.turns.push_back({MessageRole::system, {{.text = request["system"]}}});
    if (io::has(request, "user")) text.turns.push_back({MessageRole::user, {{.text = request["user"]}}});
    if (io::has(request, "messages")) {
      for (const auto& [role, content] : io::parse_messages(request["messages"].dump()))
        text.turns.push_back({role, {{.text = content}}});
    }
    const text::EncodedPrompt prompt = encoder.encode(text);
    io::Json reply{
        {"text", prompt.text}, {"ids", text::ids_of(prompt.tokens)}, {"offsets", io::Json::array()}};
    for (const text::Token& token : prompt.tokens)
      reply["offsets"].push_back({token.range.begin, token.range.end});
    std::cout << reply.dump() << '\n';
  }
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const std::filesystem::path folder = arguments[1];
  const patchsweep::ModelFiles files{
      .folder = folder,
      .tokenizer = patchsweep::io::is_gguf(folder) ? folder : folder / "tokenizer.json",
      .text_folder = folder};
  return static_cast<int>(
      patchsweep::report_errors([&] { return patchsweep::answer_requests({files, arguments[2]}); }));
}
