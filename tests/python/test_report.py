"""The HTML report, as Chromium lays it out, and what a notebook shows."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from test_command import PRICE, result, run

import stepsize

MARKUP = "<img src=x onerror=alert(1)>&amp;"
SECTIONS = [
    "Advice",
    "Loss over the run",
    "Final loss against rate",
    "Findings",
    "Batch size: steps against rows",
    "Spectrum",
    "Heavy rows",
    "Code to paste",
]

# Chromium's window has a least width, and the report allows no script. So it is measured from
# outside, in frames.
MEASURE = """
const measure = ({contentDocument: page}) => {
  const box = element => element.getBoundingClientRect();
  const figures = [...page.querySelectorAll("figure > svg")];
  const texts = figure => [...figure.querySelectorAll("text")];
  const overlap = (a, b) =>
    a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const outside = (a, b) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 4 || a.bottom > b.bottom + 1;
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    headings: [...page.querySelectorAll("h2")].map(heading => heading.textContent),
    columns: new Set(figures.map(figure => Math.round(box(figure).left))).size,
    smallestText: Math.min(...figures.map(figure => 12 * box(figure).width / figure.viewBox.baseVal.width)),
    cut: figures.flatMap(figure => texts(figure).filter(text => outside(box(text), box(figure))))
      .map(text => text.textContent),
    overlapping: figures.flatMap(figure => texts(figure).filter(
      a => texts(figure).some(b => a != b && overlap(box(a), box(b))))).map(text => text.textContent),
    adviceBottom: box(page.querySelector("section")).bottom,
    loaded: page.defaultView.performance.getEntriesByType("resource").length,
    images: page.images.length,
    text: page.body.innerText,
  };
};
onload = () =>
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        assert not {"src", "href"} & {name for name, _ in attributes}
        assert not re.search("NaN|inf", str(attributes))
        self.tags.append(tag)

    def handle_data(self, text):
        if self.lasttag != "style":
            self.texts.append(text)


def in_chromium(report, widths):
    """Measurements of a report at each width."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    source = html.escape(report.read_text(encoding="utf-8"))
    frames = "".join(f'<iframe width={width} height=800 srcdoc="{source}"></iframe>' for width in widths)
    outer = report.with_name("outer.html")
    outer.write_text(f'<!doctype html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, f"--user-data-dir={report.parent / 'profile'}", "--dump-dom", outer.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def awkward_table():
    """A heavy row in a column whose name is markup, and is too long for a phone."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 3)), columns=[MARKUP + "w" * 60, "b", "c"])
    X.iloc[7, 0] = 300
    return X, X["b"] + random.normal(size=400)


def test_report_at_desktop_and_phone_widths(tmp_path):
    advice = result("advise", *PRICE, "-s", "--epochs", 2, "--report", tmp_path / "report.html")
    desktop, phone = in_chromium(tmp_path / "report.html", [1280, 360])
    assert (desktop["columns"], phone["columns"]) == (2, 1)
    for seen in (desktop, phone):
        assert seen["headings"] == SECTIONS
        assert (seen["overflow"], seen["loaded"], seen["cut"], seen["overlapping"]) == (0, 0, [], [])
        assert seen["smallestText"] > 9 and seen["adviceBottom"] < 640
    text = desktop["text"]
    assert f"lr {advice['plan']['lr']:.3g}" in text and f"limit, {advice['max_lr']:.3g}" in text
    assert "mean of 9 real runs" in text and "80% of runs" in text and "24069" in text
    assert advice["snippets"]["torch"].strip() in text


def test_names_stay_text_in_the_report(tmp_path):
    X, y = awkward_table()
    X.assign(**{"</title><script>": y}).to_csv(tmp_path / "a&b.csv", index=False)
    run("advise", tmp_path / "a&b.csv", "-t", "</title><script>", "--report", tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"img", "script"} & set(page.tags) and "</title><script>" in page.text
    [phone] = in_chromium(tmp_path / "report.html", [360])
    assert (phone["images"], phone["overflow"], phone["overlapping"]) == (0, 0, [])
    assert X.columns[0] in phone["text"]


def test_report_without_rows(tmp_path):
    run("profile", *PRICE, "-s", "--save", tmp_path / "profile.json")
    for subject, heavy in (([tmp_path / "profile.json"], True), (["--power-law", 1, "--dim", 1e6], False)):
        run("advise", *subject, "--report", tmp_path / "report.html")
        page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
        assert page.tags.count("figure") == 4 and "Real runs need the rows" in page.text
        assert ("Heavy rows" in page.texts) == heavy


def test_a_report_that_cannot_be_written_is_an_error(tmp_path):
    done = run("advise", "--eigenvalues", "1,0.5", "--report", tmp_path / "absent" / "report.html", code=1)
    assert "cannot write" in done.stderr and not list(tmp_path.iterdir())


def test_notebook_views():
    X, y = awkward_table()
    profile = stepsize.profile(X, y)
    advice = profile.advise(epochs=2)
    fit, trained = stepsize.solve(X, y), stepsize.train(X, y, advice.plan)
    views = [
        (advice, 1, f"lr {advice.plan.lr:.3g}"),
        (advice, 1, advice.findings[0]),
        (advice.curve, 2, f"{advice.curve.final_loss:.4g}"),
        (profile, 1, f"{profile.max_lr(8):.3g}"),
        (profile.batch_table(epochs=2), 1, "efficiency"),
        (trained, 1, trained.message),
        (trained.curve, 1, f"{trained.curve.final_loss:.4g}"),
        (stepsize.verify(X, y, advice.plan), 1, "80% of runs"),
        (fit, 0, f"{fit.coef[1]:.6g}"),
        (stepsize.solve(X, np.c_[y, y], method="kaczmarz", ridge=1.0), 0, "target 1"),
        (stepsize.Profile.power_law(1e9, 1).advise(steps=100, free_form=True), 1, "100 steps"),
    ]
    assert MARKUP in advice.findings[0]
    for value, figures, text in views:
        page = Page(value._repr_html_())
        assert page.tags.count("figure") == figures and text in page.text and "img" not in page.tags


def test_notebook_views_of_a_blow_up():
    (X, y), plan = awkward_table(), stepsize.Plan(lr=10.0, steps=1000)
    for value in (
        stepsize.profile(X, y).forecast(plan),
        stepsize.train(X, y, plan),
        stepsize.verify(X, y, plan),
    ):
        assert "diverge" in Page(value._repr_html_()).text
