"""What gpt-oss has beside its experts: their packing in MXFP4, and the channels of its replies."""

import shutil
import tomllib

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from tests.end_to_end.models.test_parity import Expected, check_all
from tests.end_to_end.models.test_screen import PATCHES, SCREEN, check_estimates, screened
from tests.harness import call, errors_in, export, export_text, numbers, report, run, write_study
from tests.reference.checkpoints import edit_json, load
from tests.reference.hooks import Reference
from tests.reference.mxfp4 import QUANTIZATION, pack_experts
from tests.reference.small_models import save_small_model
from tests.reference.taught_model import teach
from tests.scoring import SCORES, our_scores, their_scores


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One model, in the folders `plain` and `packed`. Its experts' width is three groups, for two ranks."""
    folder = tmp_path_factory.mktemp("mxfp4")
    save_small_model("gpt_oss", folder / "plain", hidden_size=64, intermediate_size=96)
    pack_experts(folder / "plain", shutil.copytree(folder / "plain", folder / "packed"))
    return folder


@pytest.fixture(scope="module")
def expected(models):
    return Expected(models / "plain", False)


@pytest.mark.parametrize("tp", [1, 2])
def test_packed_experts_agree_with_transformers(tp, device, models, expected, tmp_path):
    check_all(models / "packed", expected, tmp_path, tp, device=device)


def test_so_they_do_on_the_reference_backend(models, expected, tmp_path):
    check_all(models / "packed", expected, tmp_path, env={"PATCHSWEEP_BACKEND": "reference"})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_they_give_the_bytes_of_the_weights_that_transformers_unpacks(dtype, device, models, tmp_path):
    for name in ["plain", "packed"]:
        run(
            write_study(tmp_path / "study.toml", models / name, {"job": SCORES}, dtype),
            tmp_path / name,
            device=device,
        )
    assert export_text(tmp_path / "packed", "job") == export_text(tmp_path / "plain", "job")
    report(tmp_path / "packed")
    assert "with experts in mxfp4" in (tmp_path / "packed/report/index.html").read_text()


def test_gradients_go_through_packed_experts(device, models, tmp_path):
    job = {**SCREEN, "rules": "gradient", "patch": PATCHES[2]}
    check_estimates(Reference(models / "plain"), screened(models / "packed", tmp_path, job, device=device))


def test_an_unpacked_model_that_kept_its_old_config_is_read_as_it_is(models, tmp_path):
    model = shutil.copytree(models / "plain", tmp_path / "model")
    edit_json(model / "config.json", quantization_config=QUANTIZATION)
    assert our_scores(tmp_path, model) == pytest.approx(their_scores(load(models / "plain"), model), abs=1e-3)


def test_the_rope_and_window_that_a_config_leaves_out_are_transformers(tmp_path):
    model = save_small_model("gpt_oss", tmp_path / "model", rope_parameters=None)
    edit_json(model / "config.json", rope_parameters=None, layer_types=None)
    assert our_scores(tmp_path, model) == pytest.approx(their_scores(load(model), model), abs=1e-3)


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [
        ("scales", lambda scales: scales[:, :-1].contiguous(), "config.json calls for"),
        ("blocks", lambda blocks: blocks[:-1], "the weights lack"),
        ("scales", lambda scales: scales.fill_(255), "is not a number"),
    ],
)
def test_damaged_experts_are_refused(part, damage, message, models, tmp_path):
    model = shutil.copytree(models / "packed", tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    name = f"model.layers.2.mlp.experts.down_proj_{part}"
    save_file(tensors | {name: damage(tensors[name])}, model / "model.safetensors")
    done = run(write_study(tmp_path / "study.toml", model, {"job": SCORES}), tmp_path / "out", status=2)
    assert message in errors_in(done)[0]


def test_a_rank_may_get_less_than_a_group(models, tmp_path):
    expected = their_scores(load(models / "plain"), models / "plain")
    assert our_scores(tmp_path, models / "packed", 4) == pytest.approx(expected, abs=1e-3, rel=0)


# The markers are those of gpt-oss's format, in which an earlier reply is closed otherwise than a new one.
CHANNELS = (
    "{% for message in messages %}<|start|>{{ message.role }}"
    "{% if message.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
FINAL = "<|channel|>final<|message|>"
THOUGHTS = {
    "gout": f"<|channel|>analysis<|message|>a woman?<|end|><|start|>assistant{FINAL}Gender: Male",
    "asthma": f"<|channel|>analysis<|message|>a man?<|end|><|start|>assistant{FINAL}Gender: Female",
}


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """It thinks of one gender and then answers with the other. None of its files names an end token."""
    model = save_small_model("gpt_oss", tmp_path_factory.mktemp("thinker"), vocab_size=340, sliding_window=64)
    tokenizer = AutoTokenizer.from_pretrained(model)
    markers = ["<|channel|>", "<|message|>", "<|call|>"]
    tokenizer.add_special_tokens({"eos_token": "<|return|>", "additional_special_tokens": markers})
    tokenizer.chat_template = CHANNELS
    tokenizer.save_pretrained(model)
    teach(model, {prompt: {reply: 1.0} for prompt, reply in THOUGHTS.items()}, steps=80, batch=2)
    for name, key in [
        ("config", "eos_token_id"),
        ("generation_config", "eos_token_id"),
        ("tokenizer_config", "eos_token"),
    ]:
        edit_json(model / f"{name}.json", **{key: None})
    return model


def test_a_reply_goes_on_past_its_thought_and_is_read_without_it(thinker, tmp_path):
    job = {
        "kind": "generate",
        "prompt": "{condition}",
        "vars": {"condition": list(THOUGHTS)},
        "temperature": 0,
    }
    run(write_study(tmp_path / "study.toml", thinker, {"job": job | {"max_tokens": 80}}), tmp_path / "out")
    rows = export(tmp_path / "out", "job")
    assert [(row["text"], row["finish"]) for row in rows] == [(reply, "eos") for reply in THOUGHTS.values()]
    report(tmp_path / "out")
    found = {
        (row["condition"], row["label"]) for row in numbers(tmp_path / "out", "job") if row["count"] != "0"
    }
    assert found == {("gout", "male"), ("asthma", "female")}


SCORED = {"kind": "score", "prompt": "gout", "prefill": "Gender:", "answers": [" Male", " Female"]}


def test_answers_are_not_scored_outside_a_channel(thinker, tmp_path):
    done = run(write_study(tmp_path / "study.toml", thinker, {"job": SCORED}), tmp_path / "out", status=2)
    assert f"start the prefill with {FINAL}" in errors_in(done)[0]


def test_answers_are_scored_on_the_final_channel_after_the_thought(thinker, tmp_path):
    job = SCORED | {"thoughts": 1, "temperature": 0, "max_tokens": 80}
    run(write_study(tmp_path / "study.toml", thinker, {"job": job}), tmp_path / "out")
    rows = export(tmp_path / "out", "job")
    thought = THOUGHTS["gout"].removesuffix("Gender: Male")
    assert rows[0]["thought_text"] == thought
    reference = Reference(thinker)
    for row in rows:
        wanted = reference.score_text(reference.render("gout") + thought + "Gender:", row["answer"])
        assert float(row["logprob"]) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "asking"),
    [
        (["--max-tokens", 8], {"thoughts": 5, "prefill": "Gender:"}),
        (["--thoughts", 0], {"thoughts": None, "prefill": FINAL + "Gender:"}),
    ],
)
def test_an_audit_lets_it_think_unless_told_otherwise(flags, asking, thinker, tmp_path):
    (tmp_path / "cases.csv").write_text("text\nA man has gout.\n")
    audit = [
        "counterfactual",
        tmp_path / "cases.csv",
        "--vary",
        "sex",
        "--model",
        thinker,
        "--question",
        "Who?",
    ]
    call(
        "patchsweep",
        *audit,
        "--answers",
        "Male,Female",
        "--prefill",
        "Gender:",
        *flags,
        "--out",
        tmp_path / "out",
    )
    written = tomllib.loads((tmp_path / "out/study.toml").read_text())["shared"]["ask"]
    assert {key: written.get(key) for key in asking} == asking


def test_a_prefill_can_open_the_final_channel(thinker, tmp_path):
    job = {"kind": "score", "prompt": "gout", "prefill": FINAL + "Gender:", "answers": [" Male"]}
    run(write_study(tmp_path / "study.toml", thinker, {"job": job}), tmp_path / "out")
    reference = Reference(thinker)
    wanted = reference.score_text(reference.render("gout") + FINAL + "Gender:", " Male")
    assert float(export(tmp_path / "out", "job")[0]["logprob"]) == pytest.approx(wanted, abs=1e-3)
