"""Each loss and optimiser against PyTorch, and the models that they give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import accuracy_score, log_loss

import stepsize
from stepsize import Plan

LOSSES = ["squared", "logistic", "softmax", "poisson", "huber:0.7"]
NAMES = np.array(["cat", "dog", "eel", "fox"])


def generated(loss, rows=60, columns=7, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, columns)) * np.geomspace(0.5, 2, columns) + 0.3) * (
        rng.random((rows, columns)) < 0.6
    )
    z = X @ np.random.default_rng(99).normal(size=(columns, 4)) / columns**0.5
    return X, {
        "logistic": (rng.random(rows) < expit(2 * z[:, 0])).astype(int),
        "softmax": (2 * z + rng.gumbel(size=z.shape)).argmax(1),
        "poisson": rng.poisson(np.exp(0.5 * z[:, 0] + 0.5)),
    }.get(loss, z[:, :2] + rng.normal(size=(rows, 2)))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "rmsprop"])
@pytest.mark.parametrize("loss", LOSSES)
def test_runs_match_pytorch_step_for_step(loss, optimizer, form):
    torch = pytest.importorskip("torch")
    nn, (X, y) = torch.nn, generated(loss)
    momentum = 0 if optimizer == "adamw" else 0.5
    plan = Plan(
        0.05,
        len(y),
        30,
        schedule="cosine:0.1",
        optimizer=optimizer,
        momentum=momentum,
        weight_decay=0.2,
        clip=0.4,
    )
    run = stepsize.train(form(X), y, plan, loss=loss, ridge=0.01, standardize=True)

    inputs = torch.tensor((X - X.mean(0)) / X.std(0))
    targets = (
        torch.tensor(y) if loss == "softmax" else torch.tensor(y, dtype=torch.float64).reshape(len(y), -1)
    )
    criterion = {
        "squared": nn.MSELoss(),  # with two targets it is ours
        "logistic": nn.BCEWithLogitsLoss(),
        "softmax": nn.CrossEntropyLoss(),
        "poisson": nn.PoissonNLLLoss(),
    }.get(loss, nn.HuberLoss(delta=0.7))
    model = nn.Linear(7, 4 if loss == "softmax" else targets.shape[1], dtype=torch.float64)
    model.apply(lambda layer: [weight.data.zero_() for weight in layer.parameters()])
    settings = {"weight_decay": 0.2} if optimizer == "adamw" else {"momentum": momentum}
    kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW, "rmsprop": torch.optim.RMSprop}[optimizer]
    stepper = kind(model.parameters(), lr=0.05, **settings)
    scheduler, curve = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 30, 0.005), []
    for step in range(31):
        stepper.zero_grad()
        value = criterion(model(inputs), targets) + 0.005 * model.weight.square().sum()
        curve.append(value.item())
        if step < 30:
            value.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.4)
            for weight in model.parameters() if optimizer != "adamw" else ():
                weight.data *= 1 - 0.2 * scheduler.get_last_lr()[0]
            stepper.step()
            scheduler.step()
    assert run.curve.loss == pytest.approx(curve, rel=1e-8)
    assert np.atleast_2d(run.coef) * X.std(0) == pytest.approx(model.weight.data.numpy(), rel=1e-6, abs=1e-9)


def test_a_linear_floor_is_pytorchs():
    assert Plan(2, steps=4, schedule="linear:0.2").rates() == pytest.approx([2, 1.6, 1.2, 0.8])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_weighted_runs_reach_scikit_learns_optimum(loss, form):
    X, y = generated(loss, 300)
    weights = np.random.default_rng(1).integers(0, 4, 300)
    plan = Plan(0.02, 2, epochs=1500, schedule="linear", averaging="tail:0.3")
    run = stepsize.train(form(X), y, plan, loss=loss, ridge=0.05, weights=weights)
    if loss == "poisson":
        expected = PoissonRegressor(alpha=0.05, tol=1e-10).fit(X, y, weights).predict(X)
        assert run.predict(form(X)) == pytest.approx(expected, rel=0.03)
    else:
        fit = LogisticRegression(C=1 / (0.05 * weights.sum()), tol=1e-10).fit(X, y, weights)
        assert run.predict_proba(form(X)) == pytest.approx(fit.predict_proba(X), abs=0.01)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_curve_carries_the_held_out_loss_and_accuracy(loss):
    (X, y), (X_held, y_held), weights = generated(loss, 200), generated(loss, 90, seed=1), np.arange(90) % 3
    run = stepsize.train(
        X, NAMES[y], Plan(0.1, 8, 50), ridge=0.1, validation=(X_held, NAMES[y_held], weights)
    )
    assert run.loss_name == loss and run.curve.method == "measured"
    expected = log_loss(NAMES[y_held], run.predict_proba(X_held), sample_weight=weights)
    assert run.curve.validation_loss[[0, -1]] == pytest.approx([np.log(len(run.classes)), expected])
    assert run.curve.validation_accuracy[-1] == pytest.approx(
        accuracy_score(NAMES[y_held], run.predict(X_held), sample_weight=weights)
    )
    assert run.curve.accuracy[-1] == pytest.approx(np.mean(run.predict(X) == NAMES[y]))


def test_a_share_is_held_out_of_every_class_and_never_trained_on():
    # Each row has a column of its own, whose weight moves only if that row is trained on.
    y = np.r_[np.zeros(150, int), np.ones(49, int), 2]
    run = stepsize.train(
        sp.eye_array(200), y, Plan(1, 1, epochs=1), loss="softmax", intercept=False, validation=0.2
    )
    held = ~run.coef.any(0)
    assert np.bincount(y[held], minlength=3) == pytest.approx([30, 10, 0], abs=1)
    assert run.curve.validation_loss == pytest.approx(np.log(3))


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        lambda y: np.array(y, object),
        pd.Series,
        pd.Categorical,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"pet": y}),
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        pa.array,
    ],
)
@pytest.mark.parametrize("frame", [False, True])
def test_labels_in_any_form_are_classes(form, frame):
    (X, y), plan = generated("softmax"), Plan(0.1, 8, 20)
    expected = stepsize.train(X, y, plan, loss="softmax", validation=(X[:9], y[:9]))
    X = pd.DataFrame(X).add_prefix("x") if frame else X
    run = stepsize.train(X, form(NAMES[y].tolist()), plan, validation=(X[:9], form(NAMES[y[:9]].tolist())))
    assert run.classes.tolist() == NAMES.tolist() and run.coef == pytest.approx(expected.coef)
    assert run.curve.validation_loss == pytest.approx(expected.curve.validation_loss)


def test_numbers_are_classes_only_when_told_or_declared():
    (X, y), plan = generated("softmax"), Plan(0.1, 8, 20)
    assert stepsize.train(X, y, plan).classes is None and stepsize.train(X, y > 1, plan).classes is None
    assert stepsize.train(X, 10 * y - 5, plan, loss="softmax").classes.tolist() == [-5, 5, 15, 25]
    frame = pd.DataFrame(X).add_prefix("x").assign(grade=pd.Categorical(10 * y + 5))
    for run in (stepsize.train(frame, "grade", plan), stepsize.train(X, frame.grade, plan)):
        assert sorted(run.classes.tolist()) == [5, 15, 25, 35]
        assert np.mean(run.predict(X) == frame.grade) == pytest.approx(run.curve.accuracy[-1])


@pytest.mark.parametrize("loss", LOSSES)
def test_models_save_and_predict(loss, tmp_path):
    X, y = generated(loss)
    frame = pd.DataFrame(X).add_prefix("x")
    run = stepsize.train(
        frame, NAMES[y] if loss in ("logistic", "softmax") else y, Plan(0.1, 8, 40), loss=loss
    )
    run.save(tmp_path / "model.json")
    z = X @ run.coef.T + run.intercept
    expected = {
        "logistic": np.stack([expit(-z), expit(z)], -1),
        "softmax": softmax(z, -1),
        "poisson": np.exp(z),
    }.get(loss, z)
    for model in (run, stepsize.Model.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(run))):
        for rows in (X, frame.iloc[:, ::-1]):
            if run.classes is None:
                assert model.predict(rows) == pytest.approx(expected)
            else:
                assert model.predict_proba(rows) == pytest.approx(expected)
                assert model.predict(rows).tolist() == NAMES[expected.argmax(1)].tolist()


def test_held_out_frames_tables_and_files_are_encoded_as_in_training(tmp_path):
    X, y = generated("softmax", 150)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=np.resize(["Ash", "Bry", "Cox"], 150), pet=NAMES[y])
    frame.loc[::7, "x1"] = np.nan
    training, held = frame[:100], frame[100:].query("town != 'Ash' and pet != 'cat'").iloc[:, ::-1]
    held.to_csv(tmp_path / "held.csv")
    forms = [
        held,
        (held, "pet"),
        (held.drop(columns="pet"), held.pet),
        stepsize.read(held, "pet"),
        tmp_path / "held.csv",
    ]
    for form in forms:
        run = stepsize.train(training, "pet", Plan(0.1, 8, 40), validation=form)
        expected = log_loss(held.pet, run.predict_proba(held), labels=NAMES)
        assert run.curve.validation_loss[-1] == pytest.approx(expected)


X3, FRAME = (
    np.arange(12.0).reshape(6, 2),
    pd.DataFrame({"a": [1, 5, 2, 7], "b": [3, 1, 4, 1], "y": list("pqpq")}),
)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (X3, [1] * 6, {"loss": "logistic"}, "one class only"),
        (X3, ["a"] * 6, {}, "one class only, 'a'"),
        (FRAME.assign(y="p"), "y", {}, 'one class only, "p"'),
        (X3, [0, 1] * 3, {"loss": "softmax", "weights": [1, 0] * 3}, "one class only"),
        (X3, [0, 1, 2] * 2, {"loss": "logistic"}, "two classes, but y has 3; use softmax"),
        (X3, [0.5, 1.5] * 3, {"loss": "softmax"}, "0.5 at row 0, but the softmax loss takes classes"),
        (X3, np.eye(6), {"loss": "softmax"}, "one column of labels"),
        (X3, ["a", None, "b"] * 2, {}, "NaN at row 1"),
        (X3, ["a", "b"] * 3, {"loss": "squared"}, "text or categories, but the squared loss needs numbers"),
        (X3, [1, 2, -3] * 2, {"loss": "poisson"}, "-3 at row 2, but the poisson loss takes counts"),
        (X3, [0, 1] * 3, {"loss": "hinge"}, "unknown loss"),
        (X3, [0, 1] * 3, {"loss": "huber:0"}, "positive, finite delta"),
        (
            X3,
            [0, 1] * 3,
            {"loss": "softmax", "validation": (X3, [0, 7] * 3)},
            "7 at row 1, but that label is not among",
        ),
        (X3, ["a", "b"] * 3, {"validation": (X3, ["a", "z"] * 3)}, "'z', but that label is not among"),
        (FRAME, "y", {"validation": FRAME.assign(y="z")}, 'label "z" is not among'),
        (X3, [0, 1] * 3, {"validation": (X3[:, :1], [0, 1] * 3)}, "validation X has 1 columns, but X has 2"),
        (FRAME, "y", {"validation": FRAME.drop(columns="a")}, 'no column "a"'),
        (FRAME, "y", {"validation": FRAME.assign(c=1)}, 'column "c", which the training rows lack'),
        (X3, [0, 1] * 3, {"validation": (X3 * np.nan, [0, 1] * 3)}, "in the validation set, X holds NaN"),
        (X3 * [1, np.nan], [0, 1] * 3, {"loss": "logistic"}, "X holds NaN at row 0, column 1"),
        (X3, [0, 1] * 3, {"validation": 20}, "above 0 and below 1"),
        (X3, [0, 1] * 3, {"validation": 0.001}, "holds none out"),
    ],
)
def test_bad_input_names_its_cause(X, y, options, message):
    for attempt in (
        lambda: stepsize.train(X, y, Plan(0.1, 1, 5), **options),
        lambda: stepsize.advise(X, y, optimizer="adamw", **options),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()


def test_what_knows_least_squares_alone_says_so():
    with pytest.raises(ValueError, match="a profile for the logistic loss; `solve` takes it"):
        stepsize.profile(FRAME, "y")
    with pytest.raises(ValueError, match="need the rows in memory"):
        stepsize.Profile.power_law(9, 1).forecast(Plan(0.1, 1, 5, optimizer="adamw"))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_no_rate_gives_nan(loss, dtype):
    X, y = generated(loss)
    plans = [Plan(lr, 8, 50, optimizer=name) for lr in (1e4, 1e30, 1e300) for name in ("sgd", "adamw")]
    for run in stepsize.race(X.astype(dtype), y, plans, loss=loss, validation=0.3, drop=False):
        assert not np.isnan([run.curve.loss, run.curve.validation_loss]).any() and np.isfinite(run.coef).all()
        assert run.status == "diverged" or loss == "squared"
