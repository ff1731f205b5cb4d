"""What the tests of the PyTorch front end share."""

import torch


def network():
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)
    return nn.Sequential(*layers).eval()


def wholly_compiled(function, **keywords):
    options = {"fallback": False}
    return torch.compile(function, backend="dlcomp", fullgraph=True, options=options, **keywords)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)
