import numpy as np
import pytest

import stepsize


@pytest.mark.parametrize(
    "name, step, rate, eps",
    [
        ("sgd", (-1, 1), (2, -1), ()),
        ("adagrad", (0, 0), (1, 0), ((-1, 1),)),
        ("adam", (0, 0), (1, 0), ((-1, 1),)),
        ("adadelta", (0, 0), (0, 0), ((-2, 2), (2, 0))),
        ("diagonal", (1, 0), (0, 0), ()),
        ("newton", (1, 0), (0, 0), ()),
    ],
)
def test_the_trainers_optimisers(name, step, rate, eps):
    check = stepsize.units(name)
    assert (check.step, check.rate, check.eps, check.exact) == (step, rate, eps, True)
    assert (check.passes, check.passes_with_eps) == (step == (1, 0), rate == (0, 0))


@pytest.mark.parametrize("name, eps", [("sgd", []), ("adam:0.9:0.99", [0.1]), ("adadelta:0.9", [0.1, 0.2])])
def test_a_converted_rate_repeats_a_real_run(name, eps):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 3)), rng.standard_normal(40)
    check = stepsize.units(name)

    def coef(c, s):
        converted = [str(units.convert(value, c, s)) for units, value in zip(check.eps, eps, strict=True)]
        plan = stepsize.Plan(check.rate.convert(0.05, c, s), batch=4, steps=30)
        optimizer = ":".join([name, *converted])
        return stepsize.train(X * s**0.5 / c, y * s**0.5, plan, intercept=False, optimizer=optimizer).coef / c

    np.testing.assert_allclose(coef(1000, 0.03), coef(1, 1), rtol=1e-9)


def test_rules_of_ones_own():
    def rmsprop(lr, eps):
        mean = np.zeros(3)

        def step(w, g):
            mean[:] = 0.9 * mean + 0.1 * g**2
            return w - lr * g / np.sqrt(mean + eps)

        return step

    check = stepsize.units(rmsprop, 1e-8)
    assert (check.passes, check.rate, check.eps) == (False, (1, 0), ((-2, 2),))
    assert stepsize.units(lambda lr, hessian: lambda w, g: w - lr * np.linalg.solve(hessian, g)).passes


def test_a_hidden_constant_is_reported():
    assert not stepsize.units(lambda lr: lambda w, g: w - lr * np.clip(g, -1, 1)).exact
    assert stepsize.units(lambda lr, top: lambda w, g: w - lr * np.tanh(g / top) * top, 1e3).eps == ((-1, 1),)


def test_bad_rules_are_named():
    with pytest.raises(ValueError, match="first step is zero"):
        stepsize.units(lambda lr: lambda w, g: w)
    with pytest.raises(ValueError, match="must return the new weights"):
        stepsize.units(lambda lr: lambda w, g: None)
    with pytest.raises(ZeroDivisionError):
        stepsize.units(lambda lr: 1 / 0)
    with pytest.raises(ValueError, match="unknown optimizer"):
        stepsize.units("lion")
    with pytest.raises(ValueError, match="positive and finite"):
        stepsize.units("sgd").rate.convert(0.1, -1)
