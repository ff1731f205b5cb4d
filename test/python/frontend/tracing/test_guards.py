"""A jitted function sees changes to the objects that it reads."""

from types import SimpleNamespace

import numpy as np

import dlcomp

X = np.ones(2, np.float32)


class Scale:
    __slots__ = ("factor",)

    def __call__(self, x):
        return x * self.factor


class Network:
    def __init__(self):
        self.w, self.layers, self.settings = X.copy(), [Scale()], SimpleNamespace(bias=0.0)
        self.layers[0].factor, self.traces, self.losses = 1.0, 0, []

    @property
    def doubled(self):
        return self.w * 2

    def plain(self, x):
        self.traces += 1
        return self.layers[0](x * self.doubled) + self.settings.bias

    forward = dlcomp.jit(plain)


def test_each_change_that_matters_is_seen_and_no_other_is_traced_for():
    net = Network()
    changes = [
        lambda: setattr(net, "w", X * 3),
        lambda: net.w.fill(5),
        lambda: setattr(net.layers[0], "factor", -2.0),
        lambda: setattr(net.settings, "bias", 7.0),
    ]
    assert net.forward(X).tolist() == [2, 2]
    for change, expected in zip(changes, (6, 10, -20, -13)):
        change()
        net.losses.append(expected)
        assert net.forward(X).tolist() == [expected] * 2
    net.losses.clear()
    assert net.forward(X).tolist() == [-13, -13] and net.traces == 5
    assert "__getattribute__" not in vars(Network) | vars(Scale)


def test_a_bound_method_and_its_gradient():
    net = Network()
    slope = dlcomp.jit(dlcomp.grad(lambda x, net: net.plain(x).sum()))
    bound = dlcomp.jit(net.plain)
    assert bound(X).tolist() == slope(X, net).tolist() == [2, 2]
    net.w[1] = 4
    assert bound(X).tolist() == slope(X, net).tolist() == [2, 8]
