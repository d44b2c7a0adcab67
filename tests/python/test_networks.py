"""A small version of benchmarks/networks.py."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


def test_advice_is_near_a_sweep_and_beats_a_customary_rate(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import network_problems
    import networks

    torch.set_num_threads(1)
    setup = network_problems.Setup(
        "MLP", lambda: network_problems.mlp(64, 64, 10), network_problems.digits, 128
    )
    outcome = networks.compare(setup, rival=lambda setup, seed: 0.01)
    assert outcome.ours < 1.25 < outcome.rival
    assert outcome.spread < 1.2 and outcome.cost < 3
