"""Writes a Llama or an OLMo 2 as a GGUF file for llama.cpp. As a program it takes FILE MODEL DTYPE."""

import json
import sys
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from tests.harness import DEMO_MODEL, download


def write_gguf(path: Path, model: str | Path = DEMO_MODEL, dtype: str = "float32") -> None:
    folder = model if isinstance(model, Path) else download(model)
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    is_llama = config["model_type"] == "llama"
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    tokens += [f"[unused {number}]" for number in range(len(tokens), config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if is_llama else "dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(AutoTokenizer.from_pretrained(folder).chat_template)
    family = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.OLMO2
    names = gguf.get_tensor_name_map(family, config["num_hidden_layers"])
    weights = [item for file in sorted(folder.glob("*.safetensors")) for item in load_file(file).items()]
    for name, weight in weights:
        # llama.cpp turns a Llama's neighbouring numbers together, and transformers the two halves of a head.
        count = heads.get(name.split(".")[-2])
        ordered = (
            weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            if count and is_llama
            else weight
        )
        own_name = names.get_name(name, try_suffixes=[".weight"])
        numbers = ordered.to(getattr(torch, dtype) if weight.dim() > 1 else torch.float32)
        if numbers.dtype == torch.bfloat16:
            as_bytes = numbers.view(torch.uint8).numpy()
            writer.add_tensor(own_name, as_bytes, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(own_name, numbers.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write_gguf(Path(sys.argv[1]), *sys.argv[2:])
