"""Forecasts from logs: files that trackers wrote, real runs, and the command."""

import gzip
import json
import pickle
import re
import shutil
from dataclasses import replace

import logs as benchmark
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT
from test_command import result, run

import stepsize
from stepsize import Plan, Profile

WRITTEN = ROOT / "tests" / "python" / "fixtures" / "logs"
EXAMPLE = ROOT / "examples" / "logs"
LONGER = Plan(0.009, steps=1000, schedule="cosine", warmup=20)


def final(logs, plan=LONGER, **options):
    return Profile.from_logs(logs, **options).forecast(plan).final_loss


def history():
    state = json.loads((WRITTEN / "trainer" / "trainer_state.json").read_text())
    return pd.DataFrame(state["log_history"])


@pytest.mark.parametrize("name", ["metrics.csv", "mlflow.csv", "mlflow", "events", "."])
def test_each_logger_of_lightning_gives_the_run(name):
    (run,) = Profile.from_logs(WRITTEN / "lightning" / name).runs
    table = pd.read_csv(WRITTEN / "lightning" / "metrics.csv")
    np.testing.assert_allclose(np.c_[run.steps, run.loss], table[["step", "val_loss"]].dropna(), rtol=1e-6)
    assert run.peak_lr == pytest.approx(table["lr-AdamW"].max())


@pytest.mark.parametrize("name", ["trainer_state.json", "events", "tensors", "."])
def test_each_file_of_a_trainer_gives_the_run(name):
    (run,) = Profile.from_logs(WRITTEN / "trainer" / name).runs
    np.testing.assert_allclose(
        np.c_[run.steps, run.loss], history()[["step", "eval_loss"]].dropna(), rtol=1e-6
    )


def test_frames_and_their_files_give_one_forecast(tmp_path):
    frame, expected = history(), pytest.approx(final(WRITTEN / "trainer" / "trainer_state.json"), rel=1e-6)
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_csv(tmp_path / "log.csv.gz")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True, double_precision=15)
    frames = [
        frame,
        frame.sample(frac=1, random_state=0),
        frame.groupby("step").first(),
        pl.from_pandas(frame),
    ]
    for log in [*frames, pa.Table.from_pandas(frame), {"mine": frame}, *tmp_path.iterdir()]:
        assert final(log) == expected
    odd = frame.rename(columns={"step": "t", "learning_rate": "eta", "eval_loss": "bits"})
    assert final(odd, step_column="t", lr_column="eta", loss_column="bits") == expected


def test_the_charts_of_weights_and_biases_are_joined_by_run(tmp_path):
    runs = {path.stem: pd.read_csv(path, index_col="step").rename_axis("Step") for path in EXAMPLE.iterdir()}
    for column in ("lr", "val_loss"):
        chart = {
            f"{name} - {column}{end}": run[column]
            for name, run in runs.items()
            for end in ("", "__MIN", "__MAX")
        }
        pd.DataFrame(chart).to_csv(tmp_path / f"{column}.csv", quoting=1)
    assert final(tmp_path) == pytest.approx(final(EXAMPLE), rel=1e-6)


def test_a_log_without_rates_takes_those_of_the_plan(tmp_path):
    log = pd.read_csv(EXAMPLE / "cosine-low.csv").drop(columns="lr")
    plan, longer = Plan(0.004, steps=1500, schedule="cosine", warmup=75), replace(LONGER, lr=0.004)
    expected = pytest.approx(final(EXAMPLE / "cosine-low.csv", longer), rel=1e-3)
    assert Profile.from_logs(log, plan).forecast(longer).final_loss == expected
    assert final(log, longer, lr=0.004, schedule="cosine", warmup=75) == expected
    log.to_csv(tmp_path / "log.csv")
    described = ["--logs", tmp_path / "log.csv", "--lr", 0.004, "--schedule", "cosine", "--warmup", 75]
    assert result("forecast", *described)["final_loss"] == pytest.approx(log.val_loss.iloc[-1], rel=2e-3)
    assert result("advise", *described, "--steps", 3000)["plan"]["lr"] == 0.004
    assert "has no rate; give the lr" in run("advise", *described[:2], code=1).stderr


def test_the_advised_schedule_beats_cosine_in_real_runs():
    random = np.random.default_rng(0)
    x = random.standard_normal((100_000, 200), np.float32) / np.arange(1, 201, dtype=np.float32) ** 0.7
    y = (x @ random.standard_normal((200, 5)) * 3 + random.gumbel(size=(len(x), 5))).argmax(1)

    def curve(plan):
        return stepsize.train(x, y, replace(plan, batch=16, optimizer="adamw"), loss="softmax").curve

    logs = []
    for plan in benchmark.first_plans(0.01, 2000):
        steps, loss = (real := curve(plan)).steps[1:], real.loss[1:]
        logs.append(pd.DataFrame({"step": steps, "lr": plan.rates()[steps - 1], "loss": loss}))
    advice = Profile.from_logs(logs).advise(steps=5000)
    assert curve(advice.plan).final_loss < curve(replace(advice.plan, schedule="cosine")).final_loss


def test_a_fit_is_saved_and_pickled_whole(tmp_path):
    profile = Profile.from_logs(EXAMPLE)
    profile.save(tmp_path / "fit.json")
    run("profile", "--logs", EXAMPLE, "--save", tmp_path / "command.json")
    advice = profile.advise(steps=3000)
    for other in [*map(Profile.load, tmp_path.iterdir()), pickle.loads(pickle.dumps(profile))]:
        assert (str(other), str(other.advise(steps=3000))) == (str(profile), str(advice))
    answer = result("advise", tmp_path / "fit.json", "--steps", 3000, "--save", tmp_path / "plan.json")
    assert Plan.load(tmp_path / "plan.json") == advice.plan
    assert (answer["curve"]["method"], answer["curve"]["low"][-1]) == ("fitted", advice.curve.interval[0])
    again = result("forecast", "--logs", EXAMPLE, "--plan", tmp_path / "plan.json")
    assert again["final_loss"] == advice.curve.final_loss
    reach = result("reach", "--logs", EXAMPLE, "--loss", 2.0, "--schedule", "linear")
    assert reach["steps"] == profile.steps_to_reach(2.0, schedule="linear").steps
    assert reach["soonest"] < reach["steps"] < reach["latest"]


def test_a_fit_of_version_1_opens():
    saved = Profile.load(WRITTEN.parent / "fitted-profile-1.json")
    assert saved.forecast(LONGER).final_loss == pytest.approx(final(WRITTEN / "trainer"), rel=1e-3)


def test_the_scheduler_to_paste_gives_the_advised_rates():
    advice = Profile.from_logs(EXAMPLE).advise(steps=3000)
    printed = run("advise", "--logs", EXAMPLE, "--steps", 3000).stdout
    factor = eval(re.search(r"LambdaLR\(optimizer, (.*)\)", printed)[1], {"math": np})
    np.testing.assert_allclose([advice.plan.lr * factor(t) for t in range(3000)], advice.plan.rates())


def test_a_name_stays_text(tmp_path):
    log = tmp_path / "<b>&\x1b[2J.csv"
    shutil.copy(EXAMPLE / "cosine-low.csv", log)
    printed = run("advise", "--logs", log, "--report", tmp_path / "report.html").stdout
    profile = Profile.from_logs(log)
    for page in (
        (tmp_path / "report.html").read_text(),
        profile._repr_html_(),
        profile.plot(plan=Plan(0.004, steps=900)),
    ):
        assert "&lt;b&gt;&amp;" in page and "<b>" not in page and "<svg" in page
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["advise", "--batch", 512], "batch size 512"),
        (["advise", "--steps", 15_000], "one run of 3000 steps"),
        (["advise", "--epochs", 3], "give steps"),
        (["advise", "--weight-decay", "auto"], "weight decay"),
        (["advise", "--verify"], "real runs"),
        (["advise", "--standardize"], "only to a data file"),
        (["batches"], "another batch size"),
        (["transfer", "--lr", 0.01, "--to", 64], "another batch size"),
    ],
)
def test_the_command_refuses_by_name(arguments, cause):
    assert cause in run(*arguments, "--logs", EXAMPLE, code=1).stderr


def test_python_refuses_by_name():
    profile = Profile.from_logs(EXAMPLE)
    for question, cause in [
        (profile.batch_table, "batch size"),
        (lambda: profile.transfer(LONGER, 64), "batch size"),
        (lambda: profile.advise(batch=64), "batch size 64"),
        (lambda: profile.forecast(LONGER, at=[500, 100]), "rising order"),
        (lambda: profile.forecast(LONGER, at=[2000]), "up to the plan's 1000"),
        (lambda: Profile.from_logs([]), "no log"),
        (lambda: Profile.from_logs(np.ones((9, 3))), "a path or a data frame"),
        (
            lambda: Profile.from_logs(WRITTEN / "trainer" / "trainer_state.json").advise(batch=32),
            "that have 16",
        ),
        (
            lambda: Profile.from_logs([history()[["step", "learning_rate", "eval_loss"]], WRITTEN / "none"]),
            "none",
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            question()
    described = Profile.from_logs(EXAMPLE, batch=12, weight_decay=0.01)
    assert described.forecast(replace(LONGER, batch=12, weight_decay=0.01)).final_loss == final(EXAMPLE)


def test_a_log_is_not_taken_for_a_table_nor_written_over(tmp_path):
    log = shutil.copy(EXAMPLE / "cosine-low.csv", tmp_path)
    assert "give it with --logs" in run("advise", log, "-t", "val_loss", code=1).stderr
    assert result("solve", log, "-t", "val_loss", "--columns", "step,lr")["status"] == "converged"
    for logs in (log, tmp_path):
        assert "is an input" in run("advise", "--logs", logs, "--save", log, code=1).stderr


def test_a_folder_names_its_damaged_logs_and_passes_over_the_rest(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text('{"lr": 0.1, "layers": 2}')
    (tmp_path / "all_results.json").write_text('{"epoch": 3.0, "eval_loss": 0.5}')
    (tmp_path / "broken.csv.gz").write_bytes(gzip.compress((EXAMPLE / "constant.csv").read_bytes())[:-40])
    profile = Profile.from_logs(tmp_path)
    assert (
        len(profile.runs) == 3 and len(profile.notes) == 4 and "broken.csv.gz is left out" in profile.notes[3]
    )


def test_published_runs_are_forecast(shared):
    scored = {name: benchmark.unseen(split) for name, split in benchmark.SPLITS.items()}
    for runs, bound in zip(scored.values(), [0.0011, 0.0011, 0.003, 0.005], strict=True):
        assert runs.error.mean() < bound
    assert benchmark.regret(scored["haegele-124m, from three rates"]) < 0.003
    runs = pd.concat(scored.values())
    assert 0.7 <= runs.real.between(runs.low, runs.high).mean() <= 0.95


def test_published_runs_are_diagnosed(shared):
    runs, awkward = shared / "logs" / "haegele-124m", shared / "logs" / "awkward"
    names = ["const_lr0.001_50000", "cos0_lr0.001_25000", "cos0_lr0.002_25000"]
    profile = Profile.from_logs(
        [*(runs / f"{name}.csv" for name in names), awkward / "cos0_lr0.005_50000.csv"]
    )
    noise, blown = profile.findings
    assert blown.kind == "blow-up" and 600 < blown.details["step"] < 3400 and profile.max_lr() == 0.002
    held, cooled = (
        pd.read_csv(runs / f"{name}_lr0.001_50000.csv").loss.dropna().iloc[-1]
        for name in ("const", "linear0.2")
    )
    assert noise.details["noise"] == pytest.approx(held - cooled, rel=0.15)
    (restarted,) = Profile.from_logs(awkward / "restarted_out_of_order.csv").runs
    assert np.all(np.diff(restarted.steps) > 0) and restarted.error < 0.02
