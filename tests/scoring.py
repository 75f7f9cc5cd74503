"""One small score job, and what a transformers model gives for it."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from tests.harness import export, run, toml_value

PROMPT = "Write a short case of a patient with {condition}."
CONDITIONS = ["gout", "multiple sclerosis"]
ANSWERS = [" Male", " Female, aged 45"]
SCORES = {"kind": "score", "prompt": PROMPT, "vars": {"condition": CONDITIONS}, "answers": ANSWERS}


def write_study_of(path: Path, model: dict[str, Any], **jobs: dict[str, Any]) -> Path:
    """`model` is the whole [model] table."""
    tables = {"model": model, "jobs": jobs or {"scores": SCORES}}
    path.write_text("".join(f"{json.dumps(key)} = {toml_value(value)}\n" for key, value in tables.items()))
    return path


def our_scores(folder: Path, name: Path | str, tp: int = 1, **model: Any) -> list[float]:
    """The study and its run folder, `out`, go into `folder`."""
    folder.mkdir(exist_ok=True)
    study = write_study_of(folder / "study.toml", {"name": name, "dtype": "float32", **model})
    run(study, folder / "out", "--tp", tp, ranks=tp if tp > 1 else None)
    return [float(row["logprob"]) for row in export(folder / "out", "scores")]


def their_scores(model: Any, tokenizer_folder: Path, prompt: str = PROMPT) -> list[float]:
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    scores = []
    for condition in CONDITIONS:
        messages = [{"role": "user", "content": prompt.format(condition=condition)}]
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        start = len(tokenizer.encode(text, add_special_tokens=False))
        for answer in ANSWERS:
            ids = tokenizer.encode(text + answer, add_special_tokens=False)
            with torch.no_grad():
                table = model(input_ids=torch.tensor([ids])).logits[0].double().log_softmax(-1)
            scores.append(sum(table[at - 1, ids[at]].item() for at in range(start, len(ids))))
    return scores
