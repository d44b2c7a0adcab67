"""The lines that advice prints, run as printed, against the forecast."""

from itertools import chain, islice, repeat

import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

import stepsize

RUNS = 24


def problem(targets=1):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((512, 12)) * np.geomspace(0.1, 3, 12) + 0.5
    return x, x @ rng.standard_normal((12, targets)) + rng.standard_normal((512, targets)) + 3


def assert_follows(losses, forecast, best_loss):
    """The excess over the best loss, which is the stricter measure, to 5% and the runs' own noise.

    An error under 1e-5 of the loss is of no account.
    """
    noise = 3.5 * np.std(losses, ddof=1) / len(losses) ** 0.5
    assert abs(np.mean(losses) - forecast) < 0.05 * (forecast - best_loss) + noise + 1e-5 * forecast


def loss(x, y, coef, intercept, ridge):
    return 0.5 * np.mean((x @ coef.T + intercept - y) ** 2, axis=0).sum() + 0.5 * ridge * np.sum(coef**2)


@pytest.mark.parametrize(
    ("targets", "options", "wanted"),
    [
        (1, {}, {"schedule": "constant"}),
        (3, {"standardize": True, "ridge": 0.1}, {"schedule": "linear"}),
        (1, {"intercept": False, "ridge": 0.1}, {"schedule": "cosine", "momentum": 0.9, "warmup": 5}),
        (2, {}, {"schedule": "wsd", "sampling": "iid", "momentum": 0.5, "nesterov": True}),
        (1, {}, {"schedule": "step", "averaging": "tail:0.5"}),
        (1, {}, {"schedule": "1/sqrt(t):20", "averaging": "ema:0.9"}),
        (1, {}, {"schedule": [1, 0.8, 0.1]}),
    ],
    ids=str,
)
def test_the_pytorch_lines_follow_the_forecast(targets, options, wanted):
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    x, y = problem(targets)
    advice = stepsize.advise(x, y, **options, epochs=2, batch=16, **wanted)
    kind, _, share = advice.plan.averaging.partition(":")
    first_averaged = round(advice.plan.steps * (1 - float(share))) if kind == "tail" else 0

    def run(seed):
        torch.manual_seed(seed)
        names = {"torch": torch, "X": x, "y": y.squeeze()}
        exec(advice.snippets.torch, names)
        model, optimizer, averaged = names["model"], names["optimizer"], names.get("averaged")
        if kind == "ema":
            averaged.update_parameters(model)
        batches = islice(chain.from_iterable(repeat(names["loader"])), advice.plan.steps)
        for step, (inputs, outputs) in enumerate(batches):
            optimizer.zero_grad()
            torch.nn.MSELoss()(model(inputs), outputs).backward()
            optimizer.step()
            names["scheduler"].step()
            if averaged and step >= first_averaged:
                averaged.update_parameters(model)
        coef, *bias = (p.detach().double().numpy() for p in (averaged or model).parameters())
        return loss(names["X"].double().numpy(), y, coef, sum(bias), options.get("ridge", 0))

    assert_follows([run(seed) for seed in range(RUNS)], advice.curve.final_loss, advice.best_loss)


@pytest.mark.parametrize("epochs", [1, 20])
@pytest.mark.parametrize("options", [{}, {"standardize": True, "ridge": 0.1}, {"intercept": False}], ids=str)
def test_the_scikit_learn_line_follows_the_forecast(options, epochs):
    x, y = problem()
    advice = stepsize.advise(x, y, **options, epochs=epochs)
    seen = StandardScaler().fit_transform(x) if options.get("standardize") else x
    names = {"SGDRegressor": SGDRegressor}
    exec(advice.snippets.sklearn, names)

    def run(seed):
        model = names["model"].set_params(random_state=seed).fit(seen, y[:, 0])
        return loss(seen, y, model.coef_[None], model.intercept_, options.get("ridge", 0))

    assert_follows([run(seed) for seed in range(4 * RUNS)], advice.snippets.sklearn_loss, advice.best_loss)
