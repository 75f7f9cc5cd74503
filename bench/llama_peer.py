"""llama.cpp, with weights and cache in float32."""

import json
import sys
from pathlib import Path

from bench.measure import THREADS, Timing, measure
from bench.works import NEW_TOKENS


class Llama:
    def __init__(self, folder: Path, device: str) -> None:
        file = folder / "model.gguf"
        # In another process, since a child's peak memory counts what its parent held.
        measure([sys.executable, "-m", "tests.reference.gguf_file", file])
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
