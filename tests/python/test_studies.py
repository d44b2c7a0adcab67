"""Small versions of the studies, against known values and independent computations."""

import csv
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from conftest import ROOT
from pytest import approx
from test_command import result, run


def study(name, *options):
    """A study's named values, and each of its tables as columns by heading."""
    found = result("study", name, *options, cwd=ROOT)
    tables = [
        {
            heading: np.array([np.nan if cell is None else cell for cell in cells])
            for heading, cells in zip(table["columns"], zip(*table["rows"], strict=True), strict=True)
        }
        for table in found["tables"]
    ]
    return found["values"], *tables


def harmonic(dim):
    return 1 / np.arange(1, dim + 1)


def recursion(eigenvalues, rates, batch, steps):
    """Each mode's squared error after some steps on noiseless Gaussian rows, for each rate."""
    rates, errors = rates[:, None], np.ones((len(rates), len(eigenvalues)))
    for _ in range(steps):
        noise = eigenvalues * (eigenvalues * errors + (errors @ eigenvalues)[:, None])
        errors = (1 - rates * eigenvalues) ** 2 * errors + rates**2 / batch * noise
    return errors


def test_batch_rates_follow_the_harmonic_rules():
    values, _ = study("batch-rates", "--trials", 6000)
    assert (values["r"], values["R"]) == approx((5.878, 21.07), rel=1e-3)
    assert 0.06 < values["largest gap at B = 1"] < 0.11
    assert values["largest gap at B ≥ 2"] < 0.05


def test_efficiency_stays_near_one_half_at_big_r_only():
    _, table = study("efficiency", "--dim", 1e6, "--trials", 4000)
    assert np.all((table["at R + 1"] > 0.5) & (table["at R + 1"] < 0.56))
    assert np.all(np.diff(table["at r + 1"]) > 0) and table["at r + 1"][-1] > 0.9
    assert table["R + 1, simulated"][:3] == approx(table["at R + 1"][:3], rel=0.05)


def test_mean_line_search_step():
    _, table = study("line-search", "--dim", 100)
    exact = dict(zip(table["d"], table["exact"], strict=True))
    assert (exact[2], exact[10], exact[100]) == approx(((6 + 2 * 2**0.5) / 7, 1.7574, 1.9646), abs=1e-4)
    assert np.all(abs(table["simulated"] - table["exact"]) < 4 * table["its standard error"])


def test_noise_ball_schedules_scaling_and_sharpness():
    _, ball, schedules, scaling, _ = study("noise", "--dim", 10)
    for batch in (1, 8, 64):
        pull = ball["rate"][:, None] * harmonic(10)
        gain = pull / (batch * (2 - pull))
        feedback, ran = (gain / (1 - gain)).sum(1), np.isfinite(ball[f"runs at {batch}"])
        assert ran.sum() >= 3
        assert ball[f"B = {batch}"][ran] == approx((0.5 * feedback / (1 - feedback))[ran], rel=1e-3)
        assert ball[f"runs at {batch}"][ran] == approx(ball[f"B = {batch}"][ran], rel=0.25)
    assert schedules["constant"][-1] == approx(schedules["constant"][-4])
    assert schedules["1/t, slow start"][-3] / schedules["1/t, slow start"][-1] == approx(10, rel=0.01)
    assert schedules["1/√t, averaged"][-1] == approx(2 * schedules["σ²d / 2k"][-1], rel=0.01)
    assert scaling["best rate"][:5] == approx(scaling["linear rule"][:5], rel=0.05)
    assert scaling["best rate"][-1] < scaling["stability limit"][-1] < scaling["linear rule"][-1]


def test_sharpest_minimum():
    *_, sharpness = study("noise", "--dim", 200, "--trials", 2)
    assert sharpness["exact"][[0, 4]] == approx([0.306, 1.734], abs=1e-3)


def test_kaczmarz_beats_its_bound_and_averaging_cures_its_stall():
    _, consistent, inconsistent = study("kaczmarz", "--dim", 10)
    assert np.all(consistent["runs"] <= consistent["Strohmer–Vershynin bound"])
    last, averaged = inconsistent["last weights"], inconsistent["mean of the last half"]
    assert last[-1] == approx(last[-3], rel=0.5)
    assert averaged[-1] < min(averaged[-3] / 4, last[-1] / 50)


def test_units():
    _, steps, checks = study("units")
    powers = {name: (a, b) for name, a, b in zip(checks["optimiser"], checks["a"], checks["b"], strict=True)}
    assert [powers[name] for name in ("sgd", "adagrad", "adam", "newton")] == [
        (-1, 1),
        (0, 0),
        (0, 0),
        (1, 0),
    ]
    for name in ("sgd", "adagrad", "adam", "diagonal", "newton"):
        assert steps[name] == approx(steps["c"] ** (powers[name][0] - 1), rel=0.01)


def test_both_norms_lie_above_their_large_batch_values():
    _, table = study("norms", "--dim", 50, "--trials", 20000)
    assert np.all(table["E‖XᵀX‖"][:6] > 1.02) and np.all(table["E‖XᵀX‖_F"][:6] > 1.02)
    assert table["E‖XᵀX‖"][0] == approx(harmonic(50).sum(), rel=0.02)
    assert table["E‖XᵀX‖_F"] == approx(table["√(1 + (R+1)/B)"], rel=0.09)


def test_best_rate_matches_the_recursion_and_the_formula_is_near_it():
    values, table = study("best-rate", "--dim", 100)
    rates = np.geomspace(0.05, 2, 1500)
    for batch in (1, 16):
        for steps, best in zip(table["k"][:4], table[f"best at {batch}"], strict=False):
            losses = recursion(harmonic(100), rates, batch, int(steps)) @ harmonic(100)
            assert best == approx(rates[losses.argmin()], rel=0.01)
    assert values["formula's mean error in the rate"] < 0.08


def test_swapping_overstates_the_rate_but_costs_little():
    values, table = study("swap", "--power-law", 0, "--dim", 20, "--trials", 20000)
    # For one isotropic row, E 1/‖x‖² = 1/(d − 2) and the best fixed rate is 1/(d + 2).
    assert values["R"] == approx(20)
    assert table["mean α̂_opt"][0] == approx(22 / 18, rel=0.01)
    assert table["gain at each α̂_opt"][0] == approx(22 / 20, rel=0.01)
    assert np.all(table["gain at mean α̂_opt"] > 0.94)


def test_the_error_norm_takes_a_higher_rate():
    _, rates, critical = study("objective", "--dim", 30)
    trace, squares, cubes = ((harmonic(30) ** power).sum() for power in (1, 2, 3))
    assert rates["norm, B = 256"][0] == approx(256 * trace / (trace**2 + 257 * squares), rel=3e-3)
    assert rates["loss, B = 1"][0] == approx(squares / (trace * squares + 2 * cubes), rel=3e-3)
    assert np.all(rates["norm, B = 1"] > rates["loss, B = 1"])
    assert np.all(critical["loss"] > critical["error norm"])


def test_the_one_step_rate_lasts_for_a_power_of_d():
    values, table = study("one-step", "--dim", 1e5)
    assert 0.3 < values["power of d for norm, 10%"] < 0.55 < values["power of d for norm, 25%"]
    assert abs(values["power of d for loss, 10%"]) < 0.1
    rates, lasted = np.geomspace(0.1, 0.3, 1000), int(table["norm, 10%"][1])
    best = [rates[recursion(harmonic(100), rates, 1, steps).sum(1).argmin()] for steps in (1, lasted)]
    assert best[1] / best[0] == approx(1.1, abs=0.012)


def test_only_the_pair_estimator_holds_on_every_kind_of_row():
    values, gaussian, heavy, normalised = study("estimators", "--trials", 40)
    for table in (gaussian, heavy, normalised):
        assert table["pairs"][-1] == approx(1, abs=0.12)
        assert np.all(table["plug-in"] < 0.92)
    assert gaussian["plug-in"][-1] == approx(1 / (1 + values["R of Gaussian rows"] / 128), rel=0.05)
    assert gaussian["moments"][-1] == approx(1, abs=0.15)
    assert heavy["moments"][-1] < 0.2 and normalised["moments"][-1] > 100


def test_the_fewest_operations_are_at_batch_one():
    values, costs, _ = study("budget", "--power-law", 2)
    tail = np.pi**2 / 6 - np.cumsum(harmonic(100) ** 2)
    assert values["least model"] == 1 + np.argmax(tail < np.pi**2 / 600)
    assert np.all(costs["B = 1"] < costs["B = 4"])
    assert 1 < values["cheapest model"] / values["least model"] < 3


def test_runs_spread_around_the_forecast():
    for table in study("spread", "--dim", 316, "--trials", 400)[1:]:
        assert np.all(abs(table["mean"] - 1) < 4 * table["sd"] / 400**0.5)
        assert np.all(table["95th percentile"] > 1.2)


def test_the_gaussian_rules_fail_on_diamonds():
    _, by_batch, single = study("real-tables", "--trials", 2)
    assert (single["real limit"][0], single["2/λ₁"][0]) == approx((0.001945, 237), rel=0.01)
    assert single["runs diverged"][0] == 2
    assert by_batch["diamonds"][0] > 30 and by_batch["diamonds"][-1] == approx(1, abs=0.01)


def test_the_docs_show_every_study_with_its_figure():
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    names = [entry["name"] for entry in result("study")["studies"]]
    assert len(names) == 15
    for name in names:
        assert f"stepsize study {name}" in page and f"(figures/{name}.svg)" in page
        ElementTree.parse(ROOT / "docs" / "figures" / f"{name}.svg")


def test_files_hold_the_table_and_keep_names_as_text(tmp_path):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    np.savetxt(tmp_path / "=a&b.csv", rows, delimiter=",", header="u,v,y", comments="")
    found = result("study", "real-tables", tmp_path / "=a&b.csv", "-t", "y", "--out", tmp_path / "new")
    assert found["files"] == ["real-tables.csv", "real-tables.svg", "real-tables-2.csv"]
    headings, *cells = csv.reader((tmp_path / "new" / "real-tables.csv").read_text("utf-8").splitlines())
    assert headings == ["B", "'=a&b"]
    assert [list(map(float, row)) for row in cells] == found["tables"][0]["rows"]
    assert "=a&b" in ElementTree.parse(tmp_path / "new" / "real-tables.svg").getroot().itertext()


def test_the_seed_alone_decides_the_draws():
    def simulated(seed):
        return study("line-search", "--eigenvalues", "0.5,1", "--trials", 50, "--seed", seed)[1]["simulated"]

    assert simulated(1) == simulated(1) != simulated(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["norms", "--dim", 1e6], "norms takes 2 to 500"),
        (["norms", "--trials", 1], "--trials is 1"),
        (["norms", "--power-law", 99], "exponent is 99"),
        (["norms", "--eigenvalues", "1,-1"], "must be positive"),
        (["norms", "table.csv"], "reads no tables"),
        (["budget", "--trials", 5], "takes no --trials"),
        (["real-tables", "--dim", 5], "from its tables"),
    ],
)
def test_refusals(arguments, message):
    assert message in run("study", *arguments, code=1).stderr
