"""Small tokenizers with the pipelines of the families whose own files are gated."""

import json
from collections.abc import Sequence

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

STYLES = ["llama3", "qwen", "gemma", "mistral"]
MARKERS = ["<unk>", "<bos>", "</s>", "<|im_end|>"]


def split_words(digits: str) -> pre_tokenizers.PreTokenizer:
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    steps = [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    return pre_tokenizers.Sequence(steps)


def train_in_style(style: str, texts: Sequence[str]) -> Tokenizer:
    is_byte_level = style in ["llama3", "qwen"]
    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama3"))
    if is_byte_level:
        tokenizer.pre_tokenizer = split_words(r"\p{N}{1,3}" if style == "llama3" else r"\p{N}")
        tokenizer.decoder = decoders.ByteLevel()
    if style == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    if style == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
    if style == "mistral":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_byte_level else []
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=1200, special_tokens=MARKERS, initial_alphabet=alphabet, show_progress=False
        ),
    )
    if style != "qwen":
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<bos> $A", special_tokens=[("<bos>", 1)]
        )

    description = json.loads(tokenizer.to_str())
    model = description["model"]
    if style == "llama3":
        del model["merges"][::3]  # so that some words are reached only whole
    if not is_byte_level:
        model.update(byte_fallback=True, fuse_unk=True, unk_token="<unk>")
        for byte in range(0xF0):  # without the rest, some characters are unknown
            model["vocab"].setdefault(f"<0x{byte:02X}>", len(model["vocab"]))
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_tokens(["    ", "\n\n"])
    return tokenizer
