"""The package in forked processes, and the command as pip starts it."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pytest

import stepsize


def every_kind_of_work():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 400)), rng.normal(size=4000)
    plan = stepsize.advise(X, y, epochs=1).plan
    runs = stepsize.train(X, y, plan).curve, stepsize.verify(X, y, plan, runs=3)
    return [stepsize.solve(X, y).loss, *(run.final_loss for run in runs)]


def work_and_fork(generations, results):
    results.put(every_kind_of_work())
    if generations:
        child = multiprocessing.get_context("fork").Process(
            target=work_and_fork, args=(generations - 1, results)
        )
        child.start()
        child.join(60)
        child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_children_and_grandchildren_get_the_same_answers():
    results = multiprocessing.get_context("fork").Queue()
    work_and_fork(2, results)
    first, *others = (results.get(timeout=5) for _ in range(3))
    assert others == [pytest.approx(first, 1e-6)] * 2


def test_the_installed_command_does_not_import_numpy():
    script = "import sys, _stepsize_launcher; sys.modules['numpy'] = None; _stepsize_launcher.main()"
    line = ["forecast", "--eigenvalues", "1,0.5", "--lr", "0.1", "--json"]
    assert '"final_loss"' in subprocess.check_output([sys.executable, "-c", script, *line], text=True)
