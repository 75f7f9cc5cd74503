#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/text/chat/chat_template.h"
#include "src/text/tokenizer/tokenizer.h"

namespace patchsweep::text {

// A stretch of a prompt: the study's own words, or the value of a variable, which is only ever text.
struct TextPiece {
  std::string text;
  std::string variable;  // empty for the study's own words
};
using Pieces = std::vector<TextPiece>;

struct PromptText {
  std::vector<Turn<Pieces>> turns;
  Pieces prefill;
  bool chat = false;

  // One message of the user's, after a system message if there is one.
  static PromptText of(const std::string& user, const std::optional<std::string>& system, bool chat);
};

// Positions from `begin` up to, but not including, `end`.
struct TokenRange {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
};

struct EncodedPrompt {
  // `user` is the last message, and `earlier` any other but the system message.
  enum class Part { system, earlier, user, prefill };

  // Where a piece ended up in `text`.
  struct Placed {
    Part part;
    std::string variable;
    ByteRange range;
  };

  std::string text;  // as rendered, with the prefill
  std::vector<Token> tokens;
  std::vector<Placed> pieces;  // in order
  int length_before_prefill = 0;
  bool chat = false;

  int length() const { return static_cast<int>(tokens.size()); }
  TokenRange tokens_over(ByteRange range) const;
  TokenRange user_message() const;
};

// Turns a prompt's text into the tokens that the model reads.
class PromptEncoder {
 public:
  // `template_arguments` is a JSON object.
  PromptEncoder(const ModelFiles& files, const std::string& template_arguments);

  EncodedPrompt encode(const PromptText& prompt) const;

  // The tokens of `answer` where it follows the prompt. Throws if it would change the prompt's own tokens.
  Tokens encode_answer(const EncodedPrompt& prompt, const Pieces& answer) const;

  // The tokens of a prefill, and of an answer after it, where they follow a thought that is yet to be
  // written.
  Tokens encode_after_thought(const Pieces& pieces) const;
  Tokens encode_answer_after_thought(const Pieces& prefill, const Pieces& answer) const;

  // The markers that end a turn of the model's under its chat template.
  Tokens ends_of_turn() const;

  // A token as valid UTF-8, to show.
  std::string text_of(TokenId id) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::optional<ChatTemplate>& chat_template() const { return chat_template_; }

 private:
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
};

}  // namespace patchsweep::text
