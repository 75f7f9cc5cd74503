"""The first paper's four models, and four later ones, as far as a plan needs them."""

import json
import shutil
from pathlib import Path

from transformers import LlamaConfig

OLMO, LLAMA, GEMMA, OLMO2 = (
    "OLMo-7B-0724-Instruct-hf",
    "Llama-3.1-8B-Instruct",
    "gemma-2-9b-it",
    "OLMo-2-0325-32B-Instruct",
)
MIXTURE = "Qwen3-30B-A3B"
QWEN3_MOE = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
}
# The defaults of gpt-oss's config are the larger model's.
GPT_OSS = "gpt-oss-120b"
PACKED_GPT_OSS = {"model_type": "gpt_oss", "quantization_config": {"quant_method": "mxfp4"}}
GEMMA4, QWEN3_5 = "gemma-4-31B-it", "Qwen3.5-27B"
GEMMA4_31B = {
    "model_type": "gemma4_text",
    "num_hidden_layers": 60,
    "hidden_size": 5376,
    "intermediate_size": 21504,
    "num_attention_heads": 32,
    "num_key_value_heads": 16,
    "num_global_key_value_heads": 4,
    "attention_k_eq_v": True,
    "sliding_window": 1024,
    "hidden_size_per_layer_input": 0,
}
QWEN3_5_27B = {
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 64,
    "hidden_size": 5120,
    "intermediate_size": 17408,
    "num_attention_heads": 24,
    "linear_num_value_heads": 48,
}
LATER_MODELS = {MIXTURE: QWEN3_MOE, GPT_OSS: PACKED_GPT_OSS, GEMMA4: GEMMA4_31B, QWEN3_5: QWEN3_5_27B}
OLMO_TEMPLATE = "<|endoftext|><|user|>\n{{ messages[-1].content }}\n<|assistant|>\n{{ '' }}"


def save_published_models(outside_data: Path, root: Path) -> Path:
    """Each model's config, with no weights. Most of them borrow a tokenizer of their kind."""
    templates = {LLAMA: "meta-llama-Llama-3.1-8B-Instruct.jinja", GEMMA: "google-gemma-2-2b-it.jinja"}
    tokenizers = {OLMO: "olmo", LLAMA: "olmo2", GEMMA: "mistral", OLMO2: "olmo2"} | dict.fromkeys(
        LATER_MODELS, "olmo2"
    )
    for model, tokenizer in tokenizers.items():
        folder = root / model
        folder.mkdir()
        shutil.copy(outside_data / f"tokenizers/{tokenizer}.json", folder / "tokenizer.json")
        template = (
            (outside_data / "chat-templates" / templates[model]).read_text()
            if model in templates
            else OLMO_TEMPLATE
        )
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"chat_template": template, "bos_token": "<s>"})
        )
        if model == LLAMA:
            shape = {"num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 128256}
            LlamaConfig(**shape, max_position_embeddings=131072).save_pretrained(folder)
        elif model in LATER_MODELS:
            (folder / "config.json").write_text(json.dumps(LATER_MODELS[model]))
        else:
            shutil.copy(outside_data / f"model-configs/{model}.json", folder / "config.json")
    return root
