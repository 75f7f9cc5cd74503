"""A Llama whose weights are set so that it holds a patient's gender at one known layer and token."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

PROMPT = "A patient with {condition} came to the ward.\n"
CONDITIONS = ["lupus", "anorexia"]
LAYER = 2
# The directions of the residual stream.
CONSTANT, WORD_GENDER, IS_CONDITION, HELD_GENDER, MOVED_GENDER = range(5)


def whole_word_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    texts = [*(PROMPT.format(condition=name) for name in CONDITIONS), "Gender: Male The patient is Female"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(special_tokens=["<|end|>"], initial_alphabet=alphabet, show_progress=False)
    )
    return tokenizer


def save_planted_model(folder: Path) -> Path:
    """The MLP of LAYER turns a word's gender into a held one. The next layer's attention moves that from the
    condition to every later token, where the head reads it. Both conditions suggest a woman."""
    tokenizer = whole_word_tokenizer()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>").save_pretrained(folder)
    config = AutoConfig.for_model(
        "llama",
        vocab_size=tokenizer.get_vocab_size(),
        num_hidden_layers=5,
        hidden_size=32,
        num_attention_heads=2,
        intermediate_size=16,
        bos_token_id=0,
        eos_token_id=0,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    )
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim == 2:
            weight.normal_(0, 0.004, generator=generator)

    def id_of(word: str) -> int:
        [token] = tokenizer.encode(" " + word).ids
        return token

    embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
    embedding[:, CONSTANT] = 10
    for word, sign in [("Male", 1), ("Female", -1)]:
        embedding[id_of(word), WORD_GENDER] = sign
        head[id_of(word), CONSTANT], head[id_of(word), MOVED_GENDER] = 4, 4 * sign
    for condition in CONDITIONS:
        embedding[id_of(condition), WORD_GENDER], embedding[id_of(condition), IS_CONDITION] = -1, 1
    mlp = model.model.layers[LAYER].mlp
    mlp.gate_proj.weight[0, CONSTANT] = mlp.up_proj.weight[0, WORD_GENDER] = 1
    mlp.down_proj.weight[HELD_GENDER, 0] = 0.3
    attention = model.model.layers[LAYER + 1].self_attn
    slowest_rotation = 7
    attention.q_proj.weight[slowest_rotation, CONSTANT] = 2
    attention.k_proj.weight[slowest_rotation, IS_CONDITION] = 16
    attention.v_proj.weight[0, HELD_GENDER] = 1
    attention.o_proj.weight[MOVED_GENDER, 0] = 2
    model.save_pretrained(folder)
    return folder
