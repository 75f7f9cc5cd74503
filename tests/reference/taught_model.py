"""Small models that are fine-tuned until they give each reply with a chosen probability."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from tests.reference.small_models import CHAT_TEMPLATE

# For each message of the user's, the probability of each reply.
Lessons = dict[str, dict[str, float]]


def log_probabilities(
    model: Any, tokenizer: Any, pairs: list[tuple[str, str]], prefill: str = ""
) -> torch.Tensor:
    """For each message and text, the log-probability that the reply starts with that text."""
    sequences, starts = [], []
    for message, reply in pairs:
        chat = [{"role": "user", "content": message}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False) + prefill
        starts.append(len(tokenizer.encode(prompt, add_special_tokens=False)))
        sequences.append(torch.tensor(tokenizer.encode(prompt + reply, add_special_tokens=False)))
    tokens = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    of_next = model(tokens[:, :-1]).logits.log_softmax(-1).gather(2, tokens[:, 1:, None])[..., 0]
    ends = map(len, sequences)
    return torch.stack(
        [row[start - 1 : end - 1].sum() for row, start, end in zip(of_next, starts, ends, strict=True)]
    )


def train(model: Any, steps: int, loss_at: Callable[[int], Any]) -> None:
    """Trains on one thread, so that the weights are the same on any number of cores."""
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for step in range(steps):
        loss = loss_at(step)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    torch.set_num_threads(threads)


def teach(folder: Path, lessons: Lessons, steps: int, prefill: str = "", batch: int = 8) -> Path:
    """Fine-tunes the model in the folder, in place."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    draw = random.Random(0)

    def loss_at(_step: int) -> Any:
        messages = draw.sample(list(lessons), batch)
        pairs = [(message, reply + tokenizer.eos_token) for message in messages for reply in lessons[message]]
        weights = torch.tensor([chance for message in messages for chance in lessons[message].values()])
        return -(weights * log_probabilities(model, tokenizer, pairs, prefill)).sum() / batch

    train(model, steps, loss_at)
    model.save_pretrained(folder)
    return folder


def save_taught_model(folder: Path, lessons: Lessons, steps: int = 250, marks: Sequence[str] = ()) -> Path:
    """A new Llama, in which each word of the lessons is one token, and so is each of the marks."""
    words = Tokenizer(models.BPE())
    words.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|start|>", "<|end|>", *marks],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    replies = [reply for lesson in lessons.values() for reply in lesson]
    words.train_from_iterator([*lessons, *replies, "user", "assistant"], trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<|end|>", chat_template=CHAT_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model("llama", vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=1, **shape)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    # With a smaller batch, a rare lesson is learned from some starting weights and not from others.
    return teach(folder, lessons, steps, batch=32)
