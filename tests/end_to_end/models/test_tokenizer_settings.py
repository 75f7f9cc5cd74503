"""The files beside tokenizer.json, read as AutoTokenizer reads them, and where a reply ends."""

import json
import shutil

import pytest
from tokenizers import normalizers
from transformers import AutoTokenizer

from tests.end_to_end.models.test_text import check_chats, probe, random_texts, save_chat_model
from tests.harness import export, run, write_study
from tests.reference.checkpoints import edit_json
from tests.reference.small_tokenizers import train_in_style

TEMPLATE = "{{ bos_token }}[INST] {{ messages[0].content }} [/INST]<|turn|> a{{ eos_token }}b <|tool|>"
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<bos>", "eos_token": "</s>"}
LLAMA = PLAIN | {"tokenizer_class": "LlamaTokenizer", "unk_token": "<unk>"}


def marker(content, **flags):
    return {"content": content, "special": True, "normalized": False, **flags}


# The config, the other files, and the family.
SETTINGS = {
    "markers only in the config": (
        PLAIN
        | {"added_tokens_decoder": {"5001": marker("<|tool|>"), "5000": marker("<|turn|>", rstrip=True)}},
        {},
        "llama",
    ),
    "other flags": (
        PLAIN | {"added_tokens_decoder": {"2": marker("</s>", lstrip=True, rstrip=True)}},
        {},
        "llama",
    ),
    "only named": (
        PLAIN | {"pad_token": "<|tool|>", "additional_special_tokens": ["<|turn|>"]},
        {},
        "mistral",
    ),
    "added_tokens.json": (PLAIN, {"added_tokens.json": {"<|turn|>": 5000}}, "mistral"),
    "the map wins": (PLAIN, {"special_tokens_map.json": {"eos_token": {"content": "<|im_end|>"}}}, "llama"),
    "the config wins": (
        PLAIN | {"added_tokens_decoder": {}},
        {"special_tokens_map.json": {"eos_token": "<|im_end|>", "pad_token": "<|turn|>"}},
        "llama",
    ),
    "Llama 2": (LLAMA | {"legacy": False}, {}, "llama"),
    "Llama 2, legacy": (LLAMA | {"legacy": True}, {}, "llama"),
    "Llama 2, no space": (LLAMA | {"add_prefix_space": False}, {}, "llama"),
    "Phi-3 keeps its file": (LLAMA | {"legacy": False}, {}, "phi3"),
    "so does Mistral": (LLAMA | {"legacy": False}, {}, "mistral"),
}


@pytest.mark.parametrize(("config", "files", "family"), SETTINGS.values(), ids=SETTINGS)
def test_ids_are_autotokenizers(config, files, family, tmp_path):
    tokenizer = train_in_style("gemma", [*random_texts(200), TEMPLATE])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    description = json.loads(tokenizer.to_str())
    description["added_tokens"] = [token for token in description["added_tokens"] if token["special"]]
    files = files | {"tokenizer.json": description, "config.json": {"model_type": family}}
    for name, content in (files | {"tokenizer_config.json": config | {"chat_template": TEMPLATE}}).items():
        (tmp_path / name).write_text(json.dumps(content))
    reference = AutoTokenizer.from_pretrained(tmp_path)
    texts = ["The patient said no.", " a </s> b", "</s>", "12 and  the patient's\n\n"]
    for text, ours in zip(
        texts, probe(tmp_path, [{"user": text, "chat": True} for text in texts]), strict=True
    ):
        theirs = reference.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True
        )
        assert ours["ids"] == theirs["input_ids"]
    for text, ours in zip(texts, probe(tmp_path, [{"user": text} for text in texts]), strict=True):
        assert ours["ids"] == reference.encode(text)


# What the templates of Gemma-3, OLMo-3 and Phi-4 use beyond those of the older families.
NEWER_JINJA = """{%- set rules = messages | selectattr('role', 'equalto', 'system') | list %}
{%- if not rules | length > 0 %}Be kind.{% endif %}
{%- for message in messages %}
    {%- if message.get('functions', none) is not none
        or 'tools' in message and message['tools'] is not none %}
        {{- message.functions }}
    {%- elif message.content is string %}{{ message.content | trim }}
    {%- elif message.content is iterable %}{% for part in message.content %}{{ part.text }}{% endfor %}
    {%- endif %}
    {{- eos_token if loop.last else ('first' if loop.first else '') }}
{%- endfor %}
{%- if tools is not none %}{{ tools | tojson }}{% endif %}"""


def test_what_newer_templates_use(tmp_path):
    check_chats(tmp_path, NEWER_JINJA, save_chat_model(tmp_path, NEWER_JINJA), True)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_reply_stops_where_the_template_ends_a_turn(family, small_model, tmp_path):
    """The files name only <|end|>. The same model, told of the other token, is the reference."""
    untold = shutil.copytree(small_model(family), tmp_path / "untold")
    (untold / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }} <|start|>\n{% endfor %}"
    )
    told = shutil.copytree(untold, tmp_path / "told")
    edit_json(told / "generation_config.json", eos_token_id=[0, 1])
    job = {"kind": "generate", "prompt": "The patient is", "samples": 100, "max_tokens": 60}
    jobs = {"chat": job, "raw": job | {"chat": False}, "greedy": job | {"temperature": 0, "samples": 1}}
    for folder in [untold, told]:
        run(write_study(folder / "study.toml", folder, jobs), folder / "out")
    assert not any("<|start|>" in row["text"] for row in export(untold / "out", "chat"))
    assert any("<|start|>" in row["text"] for row in export(untold / "out", "raw"))
    assert export(untold / "out", "greedy") == export(told / "out", "greedy")
