"""Remakes this folder's files with llama.cpp's converter. Its argument is a checkout of llama.cpp.

Each is a small random model, whose weights have few values so that its file packs well. scores.json holds
what transformers gives for the models before they were converted.
"""

import gzip
import importlib
import json
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from tests.reference.hooks import Reference
from tests.reference.small_models import YARN, save_small_model
from tests.scoring import their_scores

FOLDER = Path(__file__).parent
LLAMA_CPP = sys.argv[1]
sys.path[:0] = [LLAMA_CPP, f"{LLAMA_CPP}/gguf-py"]
# The file does not hold Gemma's scale, so these have the one that llama.cpp assumes.
MODELS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 8192},
    "mixtral": {},
    "ministral3": {
        "rope_parameters": {
            **YARN,
            "rope_theta": 500.0,
            "original_max_position_embeddings": 16,
            "llama_4_scaling_beta": 0.4,
            "mscale": 1.0,
            "mscale_all_dim": 0.5,
        }
    },
    "qwen2": {"use_sliding_window": False, "vocab_size": 340},
    "qwen3_moe": {"use_sliding_window": False, "mlp_only_layers": []},
    "olmo3": {},
    "olmoe": {"clip_qkv": None},
    "gemma2": {"query_pre_attn_scalar": 16},
    "gemma3_text": {"query_pre_attn_scalar": 16, "sliding_window_pattern": 6, "num_hidden_layers": 6},
    "gemma4_text": {},
    "gemma4": {},
    "gpt_oss": {},
    "qwen3_5_text": {},
    "qwen3_5_moe_text": {},
}


def convert(model: Path, file: Path) -> None:
    """The converter knows only published tokenizers, so it is told how transformers cuts ours."""
    for name in [
        name for name in sys.modules if name.split(".")[0] == "gguf" and "conversion" not in sys.modules
    ]:
        del sys.modules[name]  # transformers may have loaded an older one
    architecture = json.loads((model / "config.json").read_text())["architectures"][0]
    converter = importlib.import_module("conversion").get_model_class(architecture)
    converter.set_vocab = converter._set_vocab_gpt2
    converter.get_vocab_base_pre = lambda *_: "qwen2" if architecture == "Qwen2ForCausalLM" else "gpt-2"
    script = f"{LLAMA_CPP}/convert_hf_to_gguf.py"
    sys.argv = [script, str(model), "--outfile", str(file), "--outtype", "f16"]
    if architecture.startswith("Qwen3_5"):
        sys.argv.append("--no-mtp")
    runpy.run_path(script, run_name="__main__")


scores = {}
for family, changes in MODELS.items():
    with tempfile.TemporaryDirectory() as scratch:
        model = save_small_model(family, Path(scratch, "model"), **changes)
        for file in model.glob("*.safetensors"):
            save_file(
                {name: (4 * tensor).round() / 4 + 0.0 for name, tensor in load_file(file).items()},
                file,
                {"format": "pt"},
            )
        scores[family] = their_scores(Reference(model).model, model)
        convert(model, Path(scratch, "model.gguf"))
        packed = gzip.compress(Path(scratch, "model.gguf").read_bytes(), mtime=0)
        (FOLDER / f"{family}.gguf.gz").write_bytes(packed)
(FOLDER / "scores.json").write_text(json.dumps(scores, indent=2) + "\n")
