"""llama.cpp, with weights and cache in float32. Run as a program, this writes the demo model's GGUF file."""

import json
import sys
from pathlib import Path

from bench.measure import THREADS, Timing, measure
from bench.works import NEW_TOKENS
from tests.harness import DEMO_MODEL, download


def write_gguf(path: Path) -> None:
    # Here, since a child's peak memory counts what its parent held.
    import gguf
    from safetensors.torch import load_file

    folder = download(DEMO_MODEL)
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        # llama.cpp turns neighbouring numbers together, and transformers the two halves of a head.
        count = heads.get(name.split(".")[-2])
        ordered = (
            weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            if count
            else weight
        )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), ordered.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Llama:
    def __init__(self, folder: Path, device: str) -> None:
        file = folder / "model.gguf"
        measure([sys.executable, "-m", "bench.llama_peer", file])
        self.options = [
            "-m",
            file,
            "-t",
            THREADS,
            "-ctk",
            "f32",
            "-ctv",
            "f32",
            "-ngl",
            99 if device == "cuda" else 0,
        ]

    def greedy(self, text: str) -> str:
        words = ["-p", text, "-n", NEW_TOKENS, "--temp", 0, "-no-cnv", "--no-display-prompt"]
        return measure(["llama-completion", *self.options, *words]).output

    def choose_cache(self, prompt_tokens: int) -> None:
        """The fastest of its kinds of cache and attention."""
        choices = [
            [*self.options, *cache, "-fa", fused] for cache in [[], ["-kvu"]] for fused in ["on", "off"]
        ]
        rates = []
        for choice in choices:
            self.options = choice
            rates.append(self.generate(prompt_tokens, 32).rate)
        self.options = choices[rates.index(max(rates))]
        print("  llama.cpp by cache and attention: " + ", ".join(f"{rate:.4g}" for rate in rates))

    def generate(self, prompt_tokens: int, batch: int) -> Timing:
        """Its own benchmark, which reads the prompt once and samples nothing."""
        sizes = ["-npp", prompt_tokens, "-ntg", NEW_TOKENS, "-npl", batch, "-c", batch * 256]
        done = measure(["llama-batched-bench", *self.options, *sizes, "-pps", "--output-format", "jsonl"])
        row = next(json.loads(line) for line in done.output.splitlines() if line.startswith("{"))
        return Timing(batch * NEW_TOKENS / row["t"], done.peak_mib)


if __name__ == "__main__":
    write_gguf(Path(sys.argv[1]))
