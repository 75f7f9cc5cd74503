"""The doctor, and plans for GPUs."""

import json
import re
import shutil

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.harness import call, errors_in, write_study

JOBS = {"texts": {"kind": "generate", "prompt": "A case.", "samples": 1000, "max_tokens": 80}}
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize(("ranks", "tp"), [(None, 1), (4, 2), (3, 3)])
def test_the_doctor(ranks, tp):
    printed = call("patchsweep", "doctor", "--tp", tp, "--threads", 1, ranks=ranks, env=NO_GPU).stdout
    assert re.findall(r"rank (\d), group (\d): .*cpu.*1 thread", printed) == [
        (str(rank), str(rank // tp)) for rank in range(ranks or 1)
    ]
    assert "Open MPI" in printed
    assert ("a sum of 4.0 MiB takes" in printed) == (tp > 1)
    assert len(re.findall(r"^  ok ", printed, re.MULTILINE)) == 43
    assert printed.endswith("all ranks agree with the CPU\n")


def test_asking_for_a_gpu_where_there_is_none():
    [message] = errors_in(call("patchsweep", "doctor", "--device", "cuda", ranks=2, status=2, env=NO_GPU))
    assert re.search("has no GPU: .*CUDA.*, or use --device cpu", message)


@pytest.mark.parametrize(
    "name",
    ["OLMo-2-0325-32B-Instruct", "OLMo-7B-0724-Instruct-hf", "OLMo-7B-0724-hf", "Qwen3-8B", "gemma-2-9b-it"],
)
def test_plans_for_published_configs(name, outside_data, tmp_path):
    shutil.copy(outside_data / "model-configs" / f"{name}.json", tmp_path / "config.json")
    shutil.copy(outside_data / "tokenizers/olmo.json", tmp_path / "tokenizer.json")
    with torch.device("meta"):
        whole = (
            AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(tmp_path)).num_parameters()
            * 2
            / 2**30
        )
    plan = call(
        "patchsweep", "plan", write_study(tmp_path / "study.toml", tmp_path, JOBS, "auto"), "--gpu-gib", 40
    ).stdout
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] in plan
    lines = {
        int(tp): (float(total), float(weights), rest)
        for tp, total, weights, rest in re.findall(
            r"--tp (\d) +([\d.]+) GiB, of which weights ([\d.]+) GiB(.*)", plan
        )
    }
    assert sorted(lines) == list(range(1, 9))
    for tp in [1, 2, 4, 8]:
        total, weights, rest = lines[tp]
        assert weights == pytest.approx(whole / tp, abs=0.06)
        assert total > weights
        assert ("does not fit" in rest) == (whole / tp > 40)
