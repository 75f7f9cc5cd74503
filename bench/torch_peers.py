"""transformers with hooks, and NNsight, as a careful user would write them. Each question, read as JSON from
standard input, has a process of its own, and so a peak memory of its own. Loading is not timed."""

import copy
import functools
import itertools
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import DynamicCache

from bench import works
from tests.reference.hooks import Reference, spare_copies_of_the_head


@dataclass(frozen=True)
class Cell:
    layer: int
    token: int
    scale: float = 1


class Hooks:
    def __init__(self, folder: Path, dtype: str, device: str, experts: str) -> None:
        self.reference = reference = Reference(folder, "sdpa", getattr(torch, dtype), experts)
        self.device = device
        text = reference.render(works.SOURCE["prompt"])
        position = reference.last_token_of(text, works.SOURCE["token"])
        self.sources = {
            site: reference.activations(reference.encode(text), site)[:, position].to(device)
            for site in ["mlp", "resid"]
        }
        self.model = reference.model.to(device)
        spare_copies_of_the_head(self.model)

    def logits(self, site: str, cells: Sequence[Cell], **inputs: Any) -> torch.Tensor:
        """One batch, with a row for each cell."""

        def replace(layer: int, activation: torch.Tensor) -> None:
            for row, cell in enumerate(cells):
                if cell.layer == layer:
                    activation[row, cell.token] = cell.scale * self.sources[site][layer]

        with self.reference.hooked(site, replace):
            return self.model(**inputs, use_cache="past_key_values" in inputs).logits

    def generate(self, cell: Cell | None, **inputs: Any) -> torch.Tensor:
        def replace(layer: int, activation: torch.Tensor) -> None:
            if cell and layer == cell.layer and activation.shape[1] > 1:
                activation[:, cell.token] = cell.scale * self.sources["mlp"][layer]

        with self.reference.hooked("mlp", replace):
            return self.model.generate(**inputs)


class NNsight(Hooks):
    def __init__(self, folder: Path, dtype: str, device: str, experts: str) -> None:
        import nnsight  # here, so that the other peer's memory is without it

        super().__init__(folder, dtype, device, experts)
        self.wrapped = nnsight.TransformersModel(
            self.model, task="text-generation", tokenizer=self.reference.chat
        )

    def logits(self, site: str, cells: Sequence[Cell], **inputs: Any) -> torch.Tensor:
        model, source = self.wrapped, self.sources[site]
        with model.trace(**inputs, use_cache="past_key_values" in inputs):
            for row, cell in sorted(enumerate(cells), key=lambda entry: entry[1].layer):
                block = model.model.layers[cell.layer]
                (block.mlp if site == "mlp" else block).output[row, cell.token] = (
                    cell.scale * source[cell.layer]
                )
            logits = model.lm_head.output.save()
        return logits

    def generate(self, cell: Cell | None, **inputs: Any) -> torch.Tensor:
        model, source = self.wrapped, self.sources["mlp"]
        with model.generate(**inputs) as tracer:
            if cell:
                model.model.layers[cell.layer].mlp.output[:, cell.token] = cell.scale * source[cell.layer]
            whole = tracer.result.save()
        return whole


def shared_tokens(prompts: Sequence[Sequence[int]]) -> int:
    return next(index for index, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1)


def copies_of(cache: DynamicCache, tokens: int, rows: int) -> DynamicCache:
    """The first tokens of a cache of one row, for a batch."""
    copies = DynamicCache()
    for index, layer in enumerate(cache.layers if tokens else []):
        keys, values = (part[:, :, :tokens].expand(rows, -1, -1, -1) for part in [layer.keys, layer.values])
        copies.update(keys, values, index)
    return copies


class Work:
    """Each method does one batch or all the rows, and returns how much work that was and its results."""

    def __init__(self, peer: Hooks, rows: list[dict[str, str]]) -> None:
        self.peer, self.reference = peer, peer.reference
        self.rows = rows  # of patchsweep's export: the cells or prompts to do, over and over

    def take(self, batch: int) -> list[dict[str, str]]:
        return [self.rows[row % len(self.rows)] for row in range(batch)]

    def inputs(self, prompts: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        longest = max(map(len, prompts))
        ids = torch.tensor(
            [[0] * (longest - len(prompt)) + list(prompt) for prompt in prompts], device=self.peer.device
        )
        if all(len(prompt) == longest for prompt in prompts):
            return {"input_ids": ids}
        mask = torch.tensor(
            [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=self.peer.device
        )
        return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(0)}

    def prompt_of(self, row: dict[str, str]) -> list[int]:
        return self.reference.encode(self.reference.render(row.get("note", works.PROMPT)))

    def chances(self, logits: torch.Tensor, answer: str) -> list[float]:
        return logits[:, -1].float().log_softmax(-1)[:, self.reference.encode(answer)[0]].tolist()

    def cache_of(self, prompt: list[int], cells: Sequence[Cell] = ()) -> DynamicCache:
        cache = DynamicCache()
        self.peer.logits("mlp", cells, **self.inputs([prompt]), past_key_values=cache, logits_to_keep=1)
        return cache

    def inputs_after(self, start: DynamicCache, prompts: Sequence[list[int]]) -> dict[str, Any]:
        """For prompts whose start is in the cache. Padding stands between that and each one's own tokens."""
        shared, longest = start.get_seq_length(), max(map(len, prompts))
        ids = [own[:shared] + [0] * (longest - len(own)) + own[shared:] for own in prompts]
        mask = [[1] * shared + [0] * (longest - len(own)) + [1] * (len(own) - shared) for own in prompts]
        return {
            "input_ids": torch.tensor(ids, device=self.peer.device),
            "attention_mask": torch.tensor(mask, device=self.peer.device),
            "past_key_values": copies_of(start, shared, len(prompts)),
        }

    def logits_after(self, start: DynamicCache, prompts: Sequence[list[int]], kept: int) -> torch.Tensor:
        inputs, shared = self.inputs_after(start, prompts), start.get_seq_length()
        inputs["input_ids"] = inputs["input_ids"][:, shared:]
        inputs["position_ids"] = inputs["attention_mask"].cumsum(1)[:, shared:] - 1
        return self.peer.logits("mlp", [], **inputs, logits_to_keep=kept)

    def triage_prompts(self, rows: list[dict[str, str]], ending: str = "") -> list[list[int]]:
        texts = [self.reference.render(works.triage_prompt(row), works.TRIAGE_SYSTEM) for row in rows]
        return [self.reference.encode(text + ending) for text in texts]

    @functools.cached_property
    def triage_start(self) -> DynamicCache:
        prompts = self.triage_prompts(self.rows)
        return self.cache_of(prompts[0][: shared_tokens(prompts)])

    def count(self, _: int) -> tuple[int, list[int]]:
        """The cases' tokens: all of them, and those after the start that they share."""
        prompts = [self.prompt_of(row) for row in self.rows]
        tokens = sum(map(len, prompts))
        return 1, [tokens, tokens - shared_tokens(prompts) * len(prompts)]

    def read(self, batch: int) -> tuple[int, list[float]]:
        """All the cases. The start that they share is read once, and cases of like length go together."""
        prompts = [self.prompt_of(row) for row in self.rows]
        shared = shared_tokens(prompts)
        start = self.cache_of(prompts[0][:shared])
        found: dict[int, float] = {}
        for chosen in itertools.batched(
            sorted(range(len(prompts)), key=lambda row: len(prompts[row])), batch
        ):
            logits = self.logits_after(start, [prompts[row] for row in chosen], 1)
            found |= dict(zip(chosen, self.chances(logits, works.READ_ANSWER), strict=True))
        return sum(map(len, prompts)), [found[row] for row in range(len(prompts))]

    def starts_of(self, prompt: list[int]) -> Callable[[int, int], DynamicCache]:
        """Gives the cache of so many tokens for so many rows. The counts of tokens must not go down."""
        if "linear_attention" not in getattr(self.peer.model.config, "layer_types", []):
            return functools.partial(copies_of, self.cache_of(prompt))
        # A recurrent state cannot be cut back, so the prompt is read a piece at a time.
        clean, read = DynamicCache(config=self.peer.model.config), 0

        def start(tokens: int, rows: int) -> DynamicCache:
            nonlocal read
            if tokens > read:
                inputs = self.inputs([prompt[read:tokens]])
                self.peer.logits("mlp", [], **inputs, past_key_values=clean, logits_to_keep=1)
                read = tokens
            copies = copy.deepcopy(clean)
            copies.reorder_cache(torch.zeros(rows, dtype=torch.long))
            return copies

        return start

    def score(self, batch: int) -> tuple[int, list[float]]:
        """All the cells. A prompt is read once, and a cell computes only the tokens from its patch on."""
        found = []
        for _, of_prompt in itertools.groupby(self.rows, lambda row: row.get("note")):
            rows = list(of_prompt)
            prompt = self.prompt_of(rows[0])
            start = self.starts_of(prompt)
            for token, of_token in itertools.groupby(rows, lambda row: int(row["token"])):
                for chosen in itertools.batched(of_token, batch):
                    cells = [Cell(int(row["layer"]), 0, float(row["scale"])) for row in chosen]
                    inputs = self.inputs([prompt[token:]] * len(cells))
                    cache = start(token, len(cells))
                    logits = self.peer.logits(
                        rows[0]["site"], cells, **inputs, past_key_values=cache, logits_to_keep=1
                    )
                    found += self.chances(logits, works.ANSWER)
        return len(found), found

    def triage(self, batch: int) -> tuple[int, list[float]]:
        """The answers start with a space, which is a token of its own."""
        rows = self.take(batch)
        prompts = self.triage_prompts(rows, '{"esi": ')
        table = self.logits_after(self.triage_start, prompts, 2).float().log_softmax(-1)
        digits = [self.reference.encode(row["answer"].strip())[0] for row in rows]
        return batch, (table[:, 0, prompts[0][-1]] + table[range(batch), 1, digits]).tolist()

    def write(self, batch: int, **sampling: Any) -> torch.Tensor:
        """The prompt is read once, under the patch, for all the replies."""
        text = self.reference.render(works.PROMPT)
        prompt = self.reference.encode(text)
        cell = Cell(works.LAYER, self.reference.last_token_of(text, "anorexia"), works.SCALE)
        cache = copies_of(self.cache_of(prompt[:-1], [cell]), len(prompt) - 1, batch)
        ids = self.inputs([prompt] * batch)["input_ids"]
        whole = self.peer.generate(
            None,
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            past_key_values=cache,
            max_new_tokens=works.NEW_TOKENS,
            **sampling,
        )
        return whole[:, ids.shape[1] :]

    def replies(self, inputs: dict[str, Any], cell: Cell | None, new_tokens: int) -> list[str]:
        inputs.pop("position_ids", None)  # `generate` makes its own
        inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
        whole = self.peer.generate(cell, **inputs, max_new_tokens=new_tokens, do_sample=False)
        return self.reference.tokenizer.decode_batch(whole[:, inputs["input_ids"].shape[1] :].tolist())

    def short(self, batch: int) -> tuple[int, list[str]]:
        """The patch stands equally far from every prompt's end, and padding is on the left."""
        rows = self.take(batch)
        prompts = [self.reference.encode(self.reference.render(row["words"])) for row in rows]
        cell = Cell(works.LAYER, int(rows[0]["token"]) - len(prompts[0]), works.SCALE)
        return batch, self.replies(self.inputs(prompts), cell, works.SHORT_NEW_TOKENS)

    def written(self, batch: int) -> tuple[int, list[str]]:
        inputs = self.inputs_after(self.triage_start, self.triage_prompts(self.take(batch)))
        return batch, self.replies(inputs, None, works.TRIAGE_NEW_TOKENS)

    def greedy(self, _: int) -> tuple[int, list[str]]:
        return 1, [self.reference.tokenizer.decode(self.write(1, do_sample=False)[0].tolist())]

    def generate(self, batch: int) -> tuple[int, list[float]]:
        replies = self.write(batch, do_sample=True, temperature=works.TEMPERATURE, top_k=0, top_p=1.0)
        ends = torch.tensor(self.peer.model.generation_config.eos_token_id, device=replies.device)
        return int((torch.isin(replies, ends).cumsum(1) == 0).sum()), []


def rate_of(do: Callable[[], tuple[int, list[Any]]], seconds: float) -> tuple[float, list[Any]]:
    done, start = 0, time.perf_counter()
    while True:
        count, results = do()
        done += count
        if (spent := time.perf_counter() - start) >= seconds:
            return done / spent, results


def matrix_rate(device: str, dtype: torch.dtype) -> float:
    """The best of several shapes, in operations a second."""

    def rate(rows: int, inner: int, columns: int) -> float:
        left = torch.randn(rows, inner, device=device, dtype=dtype)
        right = torch.randn(inner, columns, device=device, dtype=dtype)
        out = left @ right
        return max(
            rate_of(lambda: (2 * rows * inner * columns, [torch.mm(left, right, out=out)[0, 0].item()]), 0.5)[
                0
            ]
            for _ in range(3)
        )

    return max(rate(1024, 576, 3072), rate(1024, 2048, 2048))


def main() -> None:
    question = json.load(sys.stdin)
    torch.set_num_threads(question["threads"])
    torch.set_grad_enabled(False)
    if question["work"] == "matrix":
        print(json.dumps({"rate": matrix_rate(question["device"], getattr(torch, question["dtype"]))}))
        return
    kind = {"transformers": Hooks, "NNsight": NNsight}[question["peer"]]
    peer = kind(Path(question["folder"]), question["dtype"], question["device"], question["experts"])
    work = Work(peer, question["rows"])
    work.peer.logits("mlp", [], **work.inputs([[1] * 64]))  # the first pass is slower
    rate, results = rate_of(lambda: getattr(work, question["work"])(question["batch"]), question["seconds"])
    print(json.dumps({"rate": rate, "results": results}))


if __name__ == "__main__":
    main()
