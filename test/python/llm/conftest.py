import pytest

from dlcomp import llm
from language_models import byte_tokenizer, seeded_model, write_gguf


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """One model as safetensors, and as model.gguf. It has a token for each of its logits."""
    folder, tokenizer = tmp_path_factory.mktemp("llm"), byte_tokenizer()
    model = seeded_model("llama", vocab_size=len(tokenizer), num_hidden_layers=1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_gguf(model, folder / "model.gguf", tokenizer)
    return folder


@pytest.fixture(scope="session")
def model(folder):
    return llm.load(folder / "model.gguf", context=100)
