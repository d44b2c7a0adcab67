"""The trainer against SGDRegressor, a plain PyTorch loop and one pass over memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import problems
import torch
from harness import Row, comparisons, race
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import scale

import stepsize

EPOCHS = 5

# An epoch's own cost is the difference between two runs, which leaves out the set-up and the curve.
LONG_EPOCHS = 25


def ours(X: Any, y: Any, lr: float, epochs: int, batch: int = 1) -> Any:
    return stepsize.train(X, y, stepsize.Plan(lr, batch, epochs=epochs))


def sgd_regressor(X: Any, y: Any, lr: float, epochs: int) -> Any:
    settings = {"learning_rate": "constant", "eta0": lr, "penalty": None, "tol": None, "random_state": 0}
    return SGDRegressor(max_iter=epochs, **settings).fit(X, y)


def pytorch_loop(X: Any, y: Any, lr: float, epochs: int, batch: int) -> stepsize.Model:
    x, targets = torch.from_numpy(X), torch.from_numpy(y)
    model = torch.nn.Linear(x.shape[1], 1)
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr / 2)
    for _ in range(epochs):
        for rows in torch.randperm(len(x))[: len(x) // batch * batch].view(-1, batch):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x[rows])[:, 0], targets[rows]).backward()
            optimizer.step()
    return stepsize.Model(model.weight.detach().numpy()[0], model.bias.item())


def check_agreement(X: Any, y: Any, run: Any, peer: Any) -> None:
    """Runs in different row orders end near each other, not at the same point."""
    theirs = np.mean((peer.predict(X) - y) ** 2) / 2
    if abs(theirs / run.curve.final_loss - 1) > 0.1:
        raise AssertionError(f"the runs disagree: losses of {run.curve.final_loss} and {theirs}")


def one_epoch(times: dict[str, float], name: str) -> float:
    return (times[f"{name}, long"] - times[name]) / (LONG_EPOCHS - EPOCHS)


def lengths(name: str, train: Any) -> dict[str, Any]:
    return {name: partial(train, EPOCHS), f"{name}, long": partial(train, LONG_EPOCHS)}


def against_sgd_regressor(name: str, X: Any, y: Any, lr: float) -> Iterator[Row]:
    check_agreement(X, y, ours(X, y, lr, EPOCHS), sgd_regressor(X, y, lr, EPOCHS))
    times = race(
        lengths("ours", partial(ours, X, y, lr)) | lengths("theirs", partial(sgd_regressor, X, y, lr)), 3
    )
    yield Row(
        f"5 epochs at batch 1, {name}", times["ours"], "SGDRegressor", times["theirs"], "ours with its curve"
    )
    yield Row(f"one more epoch, {name}", one_epoch(times, "ours"), "SGDRegressor", one_epoch(times, "theirs"))


def rows() -> Iterator[Row]:
    X, y = problems.fashion_mnist()
    yield from against_sgd_regressor("Fashion-MNIST", X, y, 1e-4)
    yield from against_sgd_regressor("Fashion-MNIST, column-major", np.asfortranarray(X), y, 1e-4)
    yield from against_sgd_regressor("IMDB tf-idf", *problems.imdb(), 0.02)
    yield from against_sgd_regressor("diamonds, standardised", *map(scale, problems.diamonds()), 1e-4)

    for batch, lr in [(1, 1e-4), (32, 1e-3), (4096, 5e-3)]:
        times = race(lengths("ours", partial(ours, X, y, lr, batch=batch)) | {"memory": X.max}, 3)
        task = f"one epoch at batch {batch:,}, Fashion-MNIST"
        yield Row(
            task, one_epoch(times, "ours"), "one pass over memory", times["memory"], "the machine's limit"
        )
        if batch > 1:
            check_agreement(X, y, ours(X, y, lr, EPOCHS, batch), pytorch_loop(X, y, lr, EPOCHS, batch))
            theirs = race({"loop": partial(pytorch_loop, X, y, lr, EPOCHS, batch)}, 2)["loop"]
            yield Row(f"5 epochs at batch {batch:,}, Fashion-MNIST", times["ours"], "a PyTorch loop", theirs)


def table() -> Iterator[list[str]]:
    return comparisons(rows())
