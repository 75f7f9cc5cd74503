"""patchsweep beside its peers: one model, prompts and set of cores, taking turns.

In the class "exact" all compute in float32. In the class "fast" patchsweep computes in bfloat16, and PyTorch
in the type in which it multiplies matrices faster.
"""

import argparse
import functools
import itertools
import os
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from bench import works
from bench.comparison import TORCH_PEERS, Comparison, Rows, best_batch
from bench.llama_peer import Llama, gguf_of, uses_wide_vectors
from bench.measure import THREADS, Timing, measure
from bench.random_models import GPT_OSS_20B, save_large_model
from tests.harness import DEMO_MODEL, LiveRun, call

PARTS = [
    "read",
    "grid",
    "wide",
    "generate",
    "short",
    "notes",
    "triage",
    "written",
    "ranks",
    "start",
    "flat",
    "packed",
    "formats",
]

# These keep libtorch, MKL, oneDNN and our own kernels from using AVX-512.
AVX2_ONLY = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


class Bench(Comparison):
    """It has a method for each of the parts."""

    def cells(self, job: dict[str, Any], **launch: Any) -> tuple[Rows, Timing]:
        rows, done = self.ours(self.study(job), **launch)
        patched = [row for row in rows if row["site"]]
        return patched, self.timing_of(len(patched), done)

    def compare_cells(self, job: dict[str, Any], length: int, first_batch: int, clean_share: float) -> float:
        rows, first = self.cells(job)
        print(f"  {len(rows):,} cells on prompts of {length} tokens")
        exact = [row for row in self.in_float32(job, rows) if row["site"]]
        first = first._replace(error=self.error_of([float(row["logprob"]) for row in rows], exact))
        operations = self.cell_operations(rows, length) + clean_share * self.operations(
            length * self.config["num_hidden_layers"], 1
        )
        exact.sort(key=lambda row: (row.get("note", ""), int(row["token"])))
        peers = self.torch_peers("score", exact, first_batch)
        return self.compare("cells", lambda: self.cells(job)[1], first, peers, operations)

    def read(self) -> None:
        job = works.read_job(self.options.cases)
        prompts = job["vars"]["note"]
        question = self.ask(
            peer="transformers", work="count", batch=1, rows=[{"note": own} for own in prompts]
        )
        tokens, unshared = question[0]["results"]
        print(f"  {len(prompts)} cases of {tokens / len(prompts):.0f} tokens on average")
        rows, done = self.ours(self.study(job))
        exact = self.in_float32(job, rows)
        error = self.error_of([float(row["logprob"]) for row in rows], exact)
        peers = self.torch_peers("read", exact, 1)
        if llama := self.llama:
            # It would read the shared start once too.
            def at_batch(batch: int) -> Timing:
                timing = llama.read(unshared // len(prompts), batch)
                return timing._replace(rate=timing.rate * tokens / unshared)

            peers["llama.cpp"] = functools.partial(
                at_batch, self.options.batch or best_batch("llama.cpp", at_batch, 2)
            )
        operations = self.operations(unshared * self.config["num_hidden_layers"], len(prompts)) / tokens
        first = self.timing_of(tokens, done)._replace(error=error)
        self.compare(
            "tokens", lambda: self.timing_of(tokens, self.ours(self.study(job))[1]), first, peers, operations
        )

    @functools.cached_property
    def llama(self) -> Llama | None:
        if "llama.cpp" not in self.options.peers:
            return None
        dtypes = ["float32"] if self.is_exact else ["bfloat16", "float16"]
        if self.options.device == "cpu" and not uses_wide_vectors(
            gguf_of(self.model, dtypes[0], self.folder)
        ):
            print("  llama.cpp is left out, since its build has no AVX2; put a native one first on PATH")
            return None
        return Llama(self.folder, self.model, dtypes, self.options.device)

    @functools.cached_property
    def grid_rate(self) -> float:
        step = self.options.token_step
        job = works.grid_job(tokens=list(range(step // 2, self.prompt_tokens, step)))
        return self.compare_cells(job, self.prompt_tokens, 8, 0)

    def grid(self) -> None:
        assert self.grid_rate > 0

    def wide(self) -> None:
        plain = self.grid_rate
        tokens = list(range(1, self.prompt_tokens, 4))  # on average as early as the grid's
        rows, timing = self.cells(works.grid_job(tokens=tokens, scales=[1, 2, 5], windows=[1, 3, 5]))
        print(
            f"  {len(rows):,} cells, once: {timing.rate:.4g} cells/s, "
            f"or {plain / timing.rate:.2f} times the grid's time a cell; peak {timing.peak_mib:,.0f} MiB"
        )

    def notes(self) -> None:
        length = self.count_tokens(works.made_up_note(0), "--chat")
        self.compare_cells(
            works.notes_job(self.options.notes),
            length,
            1,
            1 / len(works.NOTE_LAYERS) / len(works.NOTE_SCALES),
        )

    def generate(self) -> None:
        if self.is_exact:
            self.check_greedy_replies()

        def own() -> Timing:
            # Half of the samples are the baseline's, which cost the same.
            rows, done = self.ours(
                self.study(
                    works.generate_job(temperature=works.TEMPERATURE, samples=self.options.samples // 2)
                )
            )
            return self.timing_of(sum(int(row["n_tokens"]) for row in rows), done)

        peers = self.torch_peers("generate", [], 32)
        if llama := self.llama:
            at_batch = functools.partial(llama.generate, self.prompt_tokens)
            peers["llama.cpp"] = functools.partial(
                at_batch, self.options.batch or best_batch("llama.cpp", at_batch, 32, self.options.samples)
            )
        self.compare("tokens", own, own(), peers, self.operations(self.config["num_hidden_layers"], 1))

    def check_greedy_replies(self) -> None:
        plain, patched = (row["text"] for row in self.ours(self.study(works.generate_job(temperature=0)))[0])
        for peer in set(TORCH_PEERS) & set(self.options.peers):
            assert self.ask(peer=peer, work="greedy", batch=1)[0]["results"] == [patched]
        if llama := self.llama:
            assert llama.greedy(self.tokenize(works.PROMPT, "--chat")["text"]).strip() == plain.strip()

    def short(self) -> None:
        def run() -> tuple[Rows, Timing]:
            rows, done = self.ours(self.study(works.short_job()))
            return rows, self.timing_of(len(rows), done)

        rows, first = run()
        # A careful user sorts prompts by length to spare padding, so the peers get those nearest the mean.
        mean = statistics.mean(len(row["words"].split()) for row in rows)
        patched = sorted(
            (row for row in rows if row["site"]), key=lambda row: abs(len(row["words"].split()) - mean)
        )
        print(f"  {len(rows):,} replies to {len(patched)} prompts of {mean:.0f} tokens on average")
        # A baseline reads its prompt and the template's last five tokens, and a patched reply six tokens.
        tokens = (mean + 5 + 6) / 2 + works.SHORT_NEW_TOKENS - 1
        operations = self.operations(tokens * self.config["num_hidden_layers"], works.SHORT_NEW_TOKENS)
        self.compare("replies", lambda: run()[1], first, self.torch_peers("short", patched, 16), operations)

    def written(self) -> None:
        def run() -> tuple[Rows, Timing]:
            overrides = [
                f"shared.visits.sample={self.options.visits}",
                f"model.dtype={self.dtype}",
                "jobs.exact.on_demand=true",
                f"jobs.written.max_tokens={works.TRIAGE_NEW_TOKENS}",
            ]
            settings = [word for override in overrides for word in ["--set", override]]
            rows, done = self.ours(works.TRIAGE, "--model", self.model, *settings, job="written")
            return rows, self.timing_of(len(rows), done)

        rows, first = run()
        written = statistics.mean(int(row["n_tokens"]) for row in rows)
        print(f"  {len(rows)} prompts, with replies of {written:.1f} tokens on average")
        tokens = self.count_tokens(works.triage_prompt(rows[1])) + written
        operations = self.operations(tokens * self.config["num_hidden_layers"], written)
        self.compare("prompts", lambda: run()[1], first, self.torch_peers("written", rows, 4), operations)

    def triage(self) -> None:
        def run() -> tuple[Rows, Timing]:
            settings = [
                "--set",
                f"shared.visits.sample={self.options.visits}",
                "--set",
                f"model.dtype={self.dtype}",
            ]
            rows, done = self.ours(works.TRIAGE, "--model", self.model, "--preset", "exact-only", *settings)
            return rows[2::5], self.timing_of(len(rows) / 5, done)

        rows, first = run()
        shared = self.count_tokens(works.TRIAGE_SYSTEM)
        rendered = self.count_tokens(works.triage_prompt(rows[1]))
        print(
            f"  {len(rows)} prompts, with a system message of {shared} tokens and a visit of about {rendered}"
        )
        # Neighbours, which need little padding.
        self.compare(
            "prompts",
            lambda: run()[1],
            first,
            self.torch_peers("triage", rows, 1),
            self.operations(rendered * self.config["num_hidden_layers"], 2),
        )

    def ranks(self) -> None:
        job = works.grid_job(layers=list(range(0, self.config["num_hidden_layers"], 2)))
        rates = [
            [self.cells(job, ranks=ranks, threads=1)[1].rate for ranks in [1, 2]]
            for _ in range(self.options.rounds)
        ]
        one, two = (statistics.median(column) for column in zip(*rates, strict=True))
        print(f"  one rank of one thread {one:.4g} cells/s, two {two:.4g}: {two / one:.2f} times")

    def start(self) -> None:
        study, seconds = self.study(works.grid_job()), []
        for turn in range(self.options.rounds):
            began = time.perf_counter()
            with LiveRun(
                study, self.folder / f"start-{turn}", "--device", self.options.device, threads=THREADS
            ) as live:
                live.wait_for_log("loaded the model")
                seconds.append(time.perf_counter() - began)
                live.wait_for_log("computed")
                first = re.findall(r"computed (\d+) rows in ([\d.]+) s", live.log())[0]
        print(
            f"  the first unit starts computing after {statistics.median(seconds):.2f} s; "
            f"with loading, its {first[0]} rows take {first[1]} s"
        )
        one_prompt = self.study({"kind": "score", "prompt": "Hello", "answers": [works.READ_ANSWER]})
        wholes = [self.ours(one_prompt)[1].seconds for _ in range(self.options.rounds)]
        print(f"  a whole run of one prompt takes {statistics.median(wholes):.1f} s")

    def flat(self) -> None:
        for notes in [self.options.notes // 2, self.options.notes * 5]:
            print(f"  {notes} notes: peak {self.cells(works.notes_job(notes))[1].peak_mib:,.0f} MiB")

    def packed(self) -> None:
        """No peer runs MXFP4 on a CPU without unpacking it, so this model faces its own shape in bfloat16."""
        shape = {**GPT_OSS_20B, "num_hidden_layers": 2, "num_local_experts": 16, "vocab_size": 49152}
        self.compare_formats(
            {
                name: ["--model", save_large_model(shape, self.folder / name, packs_experts=name == "MXFP4")]
                for name in ["MXFP4", "bfloat16"]
            }
        )

    def formats(self) -> None:
        """The model in llama.cpp's usual types and in NF4, beside itself in bfloat16."""
        whole = gguf_of(self.model, "bfloat16", self.folder)
        models: dict[str, list[object]] = {}
        for name in ["Q4_0", "Q4_K_M", "Q8_0"]:
            measure(["llama-quantize", whole, self.folder / f"{name}.gguf", name])
            models[name] = ["--model", self.folder / f"{name}.gguf"]
        self.compare_formats(models | {"NF4": ["--set", "model.quantize=nf4"], "bfloat16": []})

    def compare_formats(self, models: dict[str, list[object]]) -> None:
        """Each model is given by the arguments that choose it."""
        for samples, tokens in [(1, 100), (16, 50), (256, 10)]:
            job = {"kind": "generate", "prompt": works.PROMPT, "samples": samples, "max_tokens": tokens}
            job["temperature"] = 5  # Replies that start alike share a row, so all are made to part at once.
            rates: dict[str, list[float]] = {name: [] for name in models}
            for _, (name, arguments) in itertools.product(range(self.options.rounds), models.items()):
                rows, done = self.ours(self.study(job), *arguments)
                written = sum(int(row["n_tokens"]) for row in rows)
                rates[name].append(written / done.seconds_from("loaded the model"))
            found = ", ".join(f"{statistics.median(own):.4g} in {name}" for name, own in rates.items())
            print(f"  tokens/s for {samples} at once: {found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default all")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default a GPU if patchsweep finds one")
    parser.add_argument(
        "--model",
        default=DEMO_MODEL,
        help="a Llama or an OLMo 2 on the Hub, or a random 'mixture' or 'recurrent'",
    )
    parser.add_argument("--class", choices=["exact", "fast"], default="exact")
    parser.add_argument("--cases", type=int, default=48)
    parser.add_argument("--token-step", type=int, default=3, help="the grid patches one token in so many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--notes", type=int, default=20)
    parser.add_argument("--visits", type=int, default=2)
    all_peers = [*TORCH_PEERS, "llama.cpp"]
    parser.add_argument("--peers", nargs="+", choices=all_peers, default=all_peers)
    parser.add_argument("--batch", type=int, help="the peers' batch size, if their best is known")
    parser.add_argument(
        "--avx2", action="store_true", help="keep us and the PyTorch peers from using AVX-512"
    )
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(AVX2_ONLY)
    options.device = options.device or ("cpu" if ", cpu (" in call("patchsweep", "doctor").stdout else "cuda")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for part in options.parts or PARTS:
            print(part)
            getattr(bench, part)()


if __name__ == "__main__":
    main()
