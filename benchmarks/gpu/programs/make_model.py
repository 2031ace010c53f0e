"""make_model.py FOLDER LAYERS: writes a Llama of random weights, a tokenizer, and transformers' own predictions."""

import json
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

WIDTH = 256
VOCABULARY = 4096
LOGIT_DEVIATION = 3  # so that some tokens are likely, as in a trained model, and damage shows in the logprobs
REFERENCE_TOKENS = 12


def train_tokenizer() -> Tokenizer:
    """From Python's own help texts, which every installation has."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    texts = [" ".join(text.encode("ascii", "ignore").decode().split()) for text in topics.values()]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=VOCABULARY, show_progress=False))
    return tokenizer


def random_model(vocabulary: int, layers: int) -> transformers.LlamaForCausalLM:
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=WIDTH,
        intermediate_size=3 * WIDTH,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=4,
        tie_word_embeddings=False,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.lm_head.weight.normal_(std=LOGIT_DEVIATION / WIDTH**0.5)
    for name, parameter in model.named_parameters():
        if "norm" in name:  # they start as ones, which would hide a kernel that ignores them
            parameter.uniform_(0.5, 1.5)
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    tokenizer = train_tokenizer()
    model = random_model(tokenizer.get_vocab_size(), int(sys.argv[2]))
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokens = torch.randint(tokenizer.get_vocab_size(), (REFERENCE_TOKENS,))
    torch.save({"tokens": tokens, "logprobs": model(tokens[None]).logits[0].log_softmax(-1)}, folder / "reference.pt")
    print(json.dumps({"transformers": transformers.__version__, "parameters": model.num_parameters()}))
