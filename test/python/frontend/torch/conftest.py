import importlib.util
import os

import pytest

if importlib.util.find_spec("torch") is None and not os.environ.get("DLCOMP_TEST_ALL"):
    collect_ignore_glob = ["test_*.py"]  # They need the extra `torch`.


@pytest.fixture(autouse=True)
def fresh_torch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def compiles(monkeypatch):
    """The models that the back end has loaded."""
    from dlcomp.frontend.torch.dynamo import segment

    models, real = [], segment.Model
    monkeypatch.setattr(segment, "Model", lambda *given: models.append(real(*given)) or models[-1])
    return models
