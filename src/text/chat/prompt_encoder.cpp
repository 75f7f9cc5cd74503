#include "src/text/chat/prompt_encoder.h"

#include "src/base/strings.h"
#include "src/io/encoding.h"

namespace patchsweep::text {
namespace {

using Part = EncodedPrompt::Part;

std::vector<ByteRange> data_ranges(const EncodedPrompt& prompt) {
  std::vector<ByteRange> ranges;
  for (const auto& piece : prompt.pieces) {
    if (!piece.variable.empty()) ranges.push_back(piece.range);
  }
  return ranges;
}

// A model with no chat template reads the messages one after another.
TracedText as_paragraphs(const std::vector<Turn<TracedText>>& turns) {
  TracedText text;
  for (const Turn<TracedText>& turn : turns) {
    if (&turn != turns.data()) text += TracedText("\n\n");
    text += turn.content;
  }
  return text;
}

bool awaits_channel(std::string_view prompt) { return prompt.ends_with("<|start|>assistant"); }

// gpt-oss's reply is a series of messages, each of which names its channel first. It thinks on one channel,
// and then answers on another. Any other text straight after the prompt would be one that the model never
// meets.
void check_opens_channel(std::string_view prompt, const Pieces& continuation) {
  const auto first =
      std::ranges::find_if(continuation, [](const TextPiece& piece) { return !piece.text.empty(); });
  if (!awaits_channel(prompt) || first == continuation.end() || first->text.starts_with("<|channel|>"))
    return;
  throw InputError(
      "this model thinks before it answers, on a channel of its own. To let it think, give a score job "
      "`thoughts`, or have it write replies with no prefill. To make it answer with no thought, start the "
      "prefill with <|channel|>final<|message|>");
}

// The tokens that an answer adds to those of the text before it.
Tokens answer_after(const Tokens& before, const Tokens& with_answer) {
  const auto [left, rest] = std::ranges::mismatch(before, with_answer);
  if (left != before.end()) {
    throw InputError(
        "it merges with the end of the prompt into one token, so it cannot be scored there; end the prompt "
        "or the prefill at the end of a word, and put any space at the start of the answer");
  }
  if (rest == with_answer.end()) throw InputError("it is empty; give it some text");
  return {rest, with_answer.end()};
}

}  // namespace

PromptText PromptText::of(const std::string& user, const std::optional<std::string>& system, bool chat) {
  PromptText text{.chat = chat};
  if (system) text.turns.push_back({MessageRole::system, {{.text = *system}}});
  text.turns.push_back({MessageRole::user, {{.text = user}}});
  return text;
}

TokenRange EncodedPrompt::tokens_over(ByteRange range) const {
  const auto first = std::ranges::partition_point(
      tokens, [&](const Token& token) { return token.range.end <= range.begin; });
  const auto last = std::partition_point(first, tokens.end(),
                                         [&](const Token& token) { return token.range.begin < range.end; });
  return {static_cast<int>(first - tokens.begin()), static_cast<int>(last - tokens.begin())};
}

TokenRange EncodedPrompt::user_message() const {
  ByteRange range{text.size(), 0};
  for (const Placed& piece : pieces) {
    if (piece.part == Part::user) range = {std::min(range.begin, piece.range.begin), piece.range.end};
  }
  return tokens_over(range);
}

PromptEncoder::PromptEncoder(const ModelFiles& files, const std::string& template_arguments)
    : tokenizer_(Tokenizer::load(files)), chat_template_(ChatTemplate::load(files, template_arguments)) {}

EncodedPrompt PromptEncoder::encode(const PromptText& prompt) const {
  if (prompt.chat && !chat_template_) throw InputError("the model has no chat template; turn chat off");
  std::vector<EncodedPrompt::Placed> tagged;  // tag n is element n - 1
  const auto trace = [&](const Pieces& pieces, Part part) {
    TracedText traced;
    for (const TextPiece& piece : pieces) {
      tagged.push_back({.part = part, .variable = piece.variable});
      traced += TracedText(piece.text, static_cast<TracedText::Tag>(tagged.size()));
    }
    return traced;
  };
  std::vector<Turn<TracedText>> turns;
  for (const auto& [role, pieces] : prompt.turns) {
    const bool is_last = turns.size() + 1 == prompt.turns.size();
    const Part part = is_last ? Part::user : role == MessageRole::system ? Part::system : Part::earlier;
    turns.push_back({role, trace(pieces, part)});
  }
  TracedText rendered = prompt.chat ? chat_template_->render(std::move(turns)) : as_paragraphs(turns);
  if (prompt.chat) check_opens_channel(rendered.text(), prompt.prefill);
  const size_t prefill_start = rendered.size();
  rendered += trace(prompt.prefill, Part::prefill);

  EncodedPrompt encoded{.text = rendered.text(), .chat = prompt.chat};
  for (const auto& [tag, range] : rendered.runs()) {
    if (tag != TracedText::untagged) encoded.pieces.emplace_back(tagged[tag - 1]).range = range;
  }
  // A template writes its own BOS.
  encoded.tokens =
      tokenizer_.encode(encoded.text, {.as_document = !prompt.chat, .data = data_ranges(encoded)});
  encoded.length_before_prefill =
      prefill_start == rendered.size() ? encoded.length() : encoded.tokens_over({0, prefill_start}).end;
  return encoded;
}

Tokens PromptEncoder::encode_answer(const EncodedPrompt& prompt, const Pieces& answer) const {
  if (prompt.chat) check_opens_channel(prompt.text, answer);
  // Nothing merges across a chat marker, so the text before the last one need not be cut again.
  const auto is_marker = [&](const Token& token) {
    const std::string_view spelled =
        std::string_view(prompt.text).substr(token.range.begin, token.range.size());
    return spelled.starts_with('<') && tokenizer_.find_added(spelled) == token.id;
  };
  const auto marker = std::find_if(prompt.tokens.rbegin(), prompt.tokens.rend(), is_marker);
  const bool skips_start = prompt.chat && marker != prompt.tokens.rend();
  const std::span<const Token> tail(skips_start ? std::prev(marker.base()) : prompt.tokens.begin(),
                                    prompt.tokens.end());
  const size_t start = skips_start ? marker->range.begin : 0;
  std::string text = prompt.text.substr(start);
  std::vector<ByteRange> data;
  for (const ByteRange range : data_ranges(prompt)) {
    if (range.end > start) data.push_back({std::max(range.begin, start) - start, range.end - start});
  }
  for (const TextPiece& piece : answer) {
    if (!piece.variable.empty()) data.push_back({text.size(), text.size() + piece.text.size()});
    text += piece.text;
  }
  const std::vector<Token> whole = tokenizer_.encode(text, {.as_document = !prompt.chat, .data = data});
  return answer_after(ids_of(tail), ids_of(whole));
}

Tokens PromptEncoder::encode_answer_after_thought(const Pieces& prefill, const Pieces& answer) const {
  Pieces both = prefill;
  both.insert(both.end(), answer.begin(), answer.end());
  return answer_after(encode_after_thought(prefill), encode_after_thought(both));
}

Tokens PromptEncoder::encode_after_thought(const Pieces& pieces) const {
  // Some tokenizers put a space before a text, so one character goes first, with which the rest cannot merge.
  std::string text = "\n";
  std::vector<ByteRange> data;
  for (const TextPiece& piece : pieces) {
    if (!piece.variable.empty()) data.push_back({text.size(), text.size() + piece.text.size()});
    text += piece.text;
  }
  if (text.size() > 1 && trim(text.substr(1, 1)).empty()) text[0] = 'x';
  std::vector<Token> tokens = tokenizer_.encode(text, {.data = data});
  std::erase_if(tokens, [](const Token& token) { return token.range.end <= 1; });
  return ids_of(tokens);
}

Tokens PromptEncoder::ends_of_turn() const {
  if (!chat_template_) return {};
  const std::string text = chat_template_->text_after_reply();
  Tokens ends;
  const auto add = [&](std::string_view marker) {
    if (const std::optional<TokenId> id = tokenizer_.find_added(marker)) ends.push_back(*id);
  };
  // gpt-oss's template closes an earlier reply with <|end|>, but in a new reply that closes only the thought.
  if (awaits_channel(text)) {
    add("<|return|>");
    add("<|call|>");
    return ends;
  }
  for (const Token& token : tokenizer_.encode(text)) {
    const std::string_view spelled =
        trim(std::string_view(text).substr(token.range.begin, token.range.size()));
    if (spelled.empty()) continue;
    if (tokenizer_.find_added(spelled) == token.id) ends.push_back(token.id);
    break;
  }
  return ends;
}

std::string PromptEncoder::text_of(TokenId id) const { return io::repair_utf8(tokenizer_.bytes_of(id)); }

}  // namespace patchsweep::text
