import copy
import random

import numpy as np
import pytest

import stepsize

torch = pytest.importorskip("torch")
nn, data = torch.nn, torch.utils.data


@pytest.fixture(autouse=True)
def one_thread_and_one_seed():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def classes(rows=960):
    """Four overlapping classes that no line separates."""
    generator = torch.Generator().manual_seed(1)
    x = torch.randn(rows, 12, generator=generator)
    scores = (x @ torch.randn(12, 4, generator=generator)).abs()
    return x, (scores + 0.5 * torch.randn(rows, 4, generator=generator)).argmax(1)


def loader(x, y, batch=32, **settings):
    return data.DataLoader(data.TensorDataset(x, y), batch, **{"shuffle": True} | settings)


def mlp(*middle, outputs=4):
    return nn.Sequential(nn.Linear(12, 24), *middle, nn.ReLU(), nn.Linear(24, outputs))


def advise(model, loss_fn=None, batches=None, **settings):
    batches = loader(*classes()) if batches is None else batches
    return stepsize.torch.advise(
        model, loss_fn or nn.CrossEntropyLoss(), batches, **{"steps": 200} | settings
    )


def test_the_model_and_every_random_state_are_left_as_they_were():
    model = mlp(nn.BatchNorm1d(24), nn.Dropout(0.3), nn.BatchNorm1d(24))
    model[3].eval()
    model[0].bias.requires_grad_(False)
    model(classes()[0]).sum().backward()
    batches = loader(*classes(), generator=torch.Generator().manual_seed(5))

    def state():
        return {
            "tensors": [value.tolist() for value in model.state_dict().values()],
            "gradients": [p.grad is not None and p.grad.tolist() for p in model.parameters()],
            "modes": [part.training for part in model.modules()],
            "frozen": [p.requires_grad for p in model.parameters()],
            "torch": [torch.get_rng_state().tolist(), batches.generator.get_state().tolist()],
            "others": [random.getstate(), np.random.get_state()[1].tolist()],
        }

    before = state()
    advice = advise(model, batches=batches)
    assert state() == before
    assert not advice.exact and "local estimate" in str(advice)


def test_seeds_nearly_agree_and_one_seed_repeats():
    model = mlp()
    advice = [advise(model, steps=400, seed=seed) for seed in range(10)]
    rates = np.array([each.plan.lr for each in advice])
    assert np.all(abs(rates / np.median(rates) - 1) < 0.2)
    assert all(each.lr_interval[0] < np.median(rates) < each.lr_interval[1] for each in advice)
    torch.manual_seed(99)
    with torch.no_grad():
        assert advise(model, steps=400).plan == advice[0].plan


@pytest.mark.parametrize("batch", [24, 32])
def test_a_summed_loss_divides_the_rate_by_the_batch_size(batch):
    model, batches = mlp(), loader(*classes(), batch)
    mean, summed = (advise(model, nn.CrossEntropyLoss(reduction=how), batches) for how in ("mean", "sum"))
    assert summed.plan.lr * batch == pytest.approx(mean.plan.lr, rel=1e-12)
    assert summed.max_lr * batch == pytest.approx(mean.max_lr, rel=1e-5)


def test_accumulated_batches_act_as_one():
    model = mlp()
    whole, parts = advise(model), advise(model, batches=loader(*classes(), 8), accumulate=4)
    assert parts.plan.batch == 32
    assert parts.plan.lr == pytest.approx(whole.plan.lr, rel=0.01)
    assert parts.max_lr == pytest.approx(whole.max_lr, rel=0.3)


@pytest.mark.parametrize("last", [nn.Identity(), nn.LogSoftmax(1)], ids=["logits", "log-probabilities"])
def test_curvature_matches_the_gauss_newton_matrix(last):
    from stepsize.torch._curvature import measure
    from stepsize.torch._task import Task

    (x, y), model = classes(64), mlp()
    model[0].bias.requires_grad_(False)
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    parts = torch.func.jacrev(lambda values: torch.func.functional_call(model, values, x))(trained)
    jacobian = torch.cat([part.flatten(2) for part in parts.values()], 2).detach()
    p = model(x).softmax(1).detach()
    matrix = torch.einsum("nap,nab,nbq->pq", jacobian, p.diag_embed() - p[:, None] * p[..., None], jacobian)
    expected = stepsize.theory.effective_ranks(torch.linalg.eigvalsh(matrix / 64).clamp(min=0).numpy())
    loss_fn = nn.CrossEntropyLoss() if isinstance(last, nn.Identity) else nn.NLLLoss()
    found = measure(Task(nn.Sequential(model, last), loss_fn, loader(x, y, 16), 1, 0), 1000)
    assert (found.trace.value, found.r.value, found.R.value) == pytest.approx(
        (expected.trace, expected.r, expected.R), rel=0.1
    )


def train(model, loss_fn, batches, advice, lr=None):
    """The loss on all rows after following the advice, on a copy."""
    model = copy.deepcopy(model)
    optimizer = advice.optimizer(model)
    optimizer.param_groups[0]["lr"] = lr or advice.plan.lr
    scheduler, used = advice.scheduler(optimizer), []
    while len(used) < advice.plan.steps:
        for _, (x, y) in zip(range(advice.plan.steps - len(used)), batches, strict=False):
            optimizer.zero_grad()
            loss_fn(model(x), y).backward()
            used.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            scheduler.step()
    np.testing.assert_allclose(np.divide(used, used[0]), advice.plan.rates() / advice.plan.rates()[0])
    x, y = batches.dataset.tensors
    return loss_fn(model.eval()(x), y).nan_to_num(np.inf).item()


@pytest.mark.parametrize("case", ["batch norm", "large inputs", "momentum", "absolute error"])
def test_the_advice_ends_near_the_best_of_a_sweep(case):
    (x, y), model, loss_fn = classes(), mlp(), nn.CrossEntropyLoss()
    if case == "batch norm":
        model = mlp(nn.BatchNorm1d(24))
    if case == "absolute error":
        model, loss_fn, y = mlp(outputs=1), nn.L1Loss(), y[:, None].float()
    batches = loader(100 * x if case == "large inputs" else x, y)
    plan = {"momentum": 0.9, "schedule": "cosine", "warmup": 10} if case == "momentum" else {}
    advice = advise(model, loss_fn, batches, **plan)
    best = min(train(model, loss_fn, batches, advice, advice.plan.lr * 2.0**k) for k in range(-3, 4))
    assert train(model, loss_fn, batches, advice) < 1.25 * best
    assert (advice.max_lr is None) == (case == "absolute error")


def regression(targets):
    x = torch.randn(1000, 12) * torch.linspace(0.2, 3, 12) + 0.5
    return x, x @ torch.randn(12, targets) + torch.randn(1000, targets) + 2


@pytest.mark.parametrize(("reduction", "factor"), [("mean", 3 / 2), ("sum", 1 / 64)])
def test_a_linear_model_agrees_with_the_core(reduction, factor):
    (x, y), model = regression(3), nn.Linear(12, 3)
    start = stepsize.Model(model.weight.detach().numpy(), model.bias.detach().numpy())
    core = stepsize.profile(x.numpy(), y.numpy(), start=start).advise(steps=200, batch=32, schedule="linear")
    advice = advise(model, nn.MSELoss(reduction=reduction), loader(x, y, drop_last=True))
    assert advice.exact
    assert advice.plan.lr == pytest.approx(core.plan.lr * factor, rel=1e-5)
    assert advice.max_lr == pytest.approx(core.max_lr * factor, rel=1e-5)


def test_a_head_on_frozen_features_follows_its_forecast():
    (x, y), model, loss_fn = regression(2), mlp(outputs=2), nn.MSELoss()
    model[0].requires_grad_(False)
    batches = loader(x, y, drop_last=True)
    advice = advise(model, loss_fn, batches)
    runs = [train(model, loss_fn, batches, advice) for _ in range(8)]
    assert advice.exact and np.mean(runs) == pytest.approx(advice.curve.final_loss, rel=0.03)


@pytest.mark.parametrize(
    ("model", "loss_fn"),
    [
        (nn.Linear(12, 1), nn.HuberLoss()),
        (nn.Sequential(nn.Linear(12, 1), nn.ReLU()), nn.MSELoss()),
        (nn.Sequential(nn.Dropout(0.2), nn.Linear(12, 1)), nn.MSELoss()),
    ],
    ids=["huber", "relu", "dropout"],
)
def test_what_only_looks_like_least_squares_is_not_called_exact(model, loss_fn):
    assert not advise(model, loss_fn, loader(*regression(1)), steps=50).exact


def test_a_model_with_nothing_to_learn_is_reported():
    x, _ = classes(4000)
    model = mlp()
    nn.init.zeros_(model[-1].weight)
    advice = advise(model, batches=loader(x, torch.randint(4, (4000,))), steps=50)
    assert "No pilot lowered the loss" in str(advice) and advice.plan.lr < advice.max_lr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": mlp().requires_grad_(False)}, "no parameter"),
        ({"loss_fn": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"batches": []}, "no batches"),
        ({"batches": iter([classes()])}, "only once"),
        ({"batches": [classes()[0]]}, "inputs, targets"),
        ({"batches": [(classes()[0] * np.nan, classes()[1])]}, "first batch is nan"),
        ({"batches": [classes(), (classes()[0] * np.nan, classes()[1])]}, "not finite"),
        ({"accumulate": 0}, "accumulate is 0"),
        ({"schedule": "sawtooth"}, "unknown schedule"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        advise(**{"model": mlp()} | changes)


@pytest.mark.parametrize(
    ("name", "settings", "step"),
    [
        ("SGD", {"momentum": 0.9}, (-1, 1)),
        ("Adagrad", {}, (0, 0)),
        ("Adam", {}, (0, 0)),
        ("RMSprop", {}, (0, 0)),
        ("Rprop", {}, (0, 0)),
    ],
)
def test_units_of_torch_optimisers(name, settings, step):
    kind = getattr(torch.optim, name)
    check = stepsize.torch.check_units(kind, **settings)
    assert check.step == step and not check.passes
    assert check.rate == (1 - step[0], -step[1])
    assert stepsize.torch.check_units(kind(mlp().parameters(), **settings)) == check


def test_an_endless_stream_is_read_only_as_far_as_the_run_would():
    class Stream(data.IterableDataset):
        def __iter__(self):
            while True:
                yield from zip(*regression(1), strict=True)

    advice = advise(nn.Linear(12, 1), nn.MSELoss(), data.DataLoader(Stream(), 32), steps=50)
    assert "first 1,600 rows" in str(advice)
