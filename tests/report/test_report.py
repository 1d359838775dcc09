"""The HTML report, as a file and in a browser."""

import base64
import html
import http.server
import os
import re
import shutil
import subprocess
import threading
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from given_trials import mixed_fit, mixture_fit, trial_frame

import bayes_rt as brt
from bayes_rt.models.record import Record, write_record
from bayes_rt.report import page


def written(source, folder, **options):
    brt.write_report(source, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def headings(text, level=2):
    return re.findall(f"<h{level}>(.*?)</h{level}>", text)


def texts_in_pictures(text):
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,(.*?)"', text)]
    return {node.text for picture in pictures for node in picture.findall(".//{*}text")}


@pytest.fixture(scope="module")
def report(gpcm, tables, tmp_path_factory):
    return written(gpcm, tmp_path_factory.mktemp("report"), tables=tables, title="<i>Pilot</i>")


def test_the_verdict_comes_first(report):
    assert report.index("Converged") < report.index("<h2>") and "NOT converged" not in report
    assert headings(report) == [
        *("Data", "Model", "Parameters", "Items", "Persons", "Item and person fit"),
        *("Prior check", "Posterior check"),
    ]
    assert {"Category curves", "Cumulative curves", "Wright map", "Information"} <= set(headings(report, 3))


def test_labels_are_text_in_the_pictures(report, labels):
    assert set(labels[:4]) <= texts_in_pictures(report)


def test_tables_lose_nothing_without_their_index(gpcm, tables):
    assert all(table.index.names == [None] for table in tables.values())
    pd.testing.assert_frame_equal(tables["persons"], brt.person_scores(gpcm).reset_index())


def test_the_model_is_stated(report):
    assert "ability ~ Normal(0, 1)" in report


def test_a_browser_requests_nothing_and_shows_labels_as_text(report, labels, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    requested = []
    # Without its content policy, so that the page itself is tested and not what the browser forbids it.
    served = re.sub("<meta http-equiv.*?>", "", report)
    probe = "<script>onload = () => document.title = JSON.stringify([performance.getEntriesByType('resource').length, [...document.images].every(each => each.naturalWidth > 0)])</script>"  # noqa: E501

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write((served + probe).encode())

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
        try:
            address = f"http://127.0.0.1:{server.server_port}/"
            shown = subprocess.run([*command, address], capture_output=True, timeout=120, check=True)
        finally:
            server.shutdown()
    document = shown.stdout.decode()
    assert requested == ["/"] and "<title>[0,true]</title>" in document
    assert not re.search("https?:|<script", report) and not re.search('<b>|<i>|<img src="x', document)
    assert all(f"<td>{html.escape(name, quote=False)}</td>" in document for name in labels)


def test_bihm_has_its_dependence_analysis(bihm, tmp_path):
    text = written(bihm, tmp_path, checks=False)
    assert "Dependence of time and accuracy" in headings(text)
    assert {"Shift in accuracy", "General factor", "Residuals of log time"} <= texts_in_pictures(text)


def test_an_unconverged_mixture_is_not_called_sound(with_verdict, tmp_path):
    fit = with_verdict(mixture_fit(trial_frame(), 20)[0], converged=False, problems=("R-hat is 2.",))
    text = written(fit, tmp_path, checks=False)
    assert headings(text) == ["Data", "Model", "Parameters", "Conditions", "Guessing", "Group effects"]
    assert "<title>NOT converged" in text and text.count("<strong>NOT converged") == 5
    assert "R-hat is 2." in text and "status good" not in text


def test_a_fit_split_between_modes_has_no_estimates(with_verdict, tmp_path):
    fit = with_verdict(mixed_fit(trial_frame(), 20), converged=False, multimodal=True)
    tables = brt.result_tables(fit, checks=False)
    assert list(tables) == ["population"] and "mean" not in tables["population"]
    assert "<img" not in written(fit, tmp_path, tables=tables)


def test_your_own_model_gets_its_parameters(with_verdict, tmp_path):
    draws = xr.Dataset({"$mu^$": (("chain", "draw"), np.random.default_rng(0).normal(7, 1e-3, (2, 50)))})
    attributes = write_record(Record(None, {}, {}, None), 0)[0]
    text = written(
        with_verdict(xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), "posterior": draws})), tmp_path
    )
    assert "<td>$mu^$</td>" in text and ">7.00 " in text and "model=" in text


@pytest.mark.parametrize(
    ("study", "phrases"),
    [
        ("calibration", ["Calibration FAILED", "status bad", "&lt;b&gt;broke"]),
        ("factor_calibration", ["calibration passed", "Reliability"]),
        ("plan", ["Recommended size: 40 x 16", "We drew x &lt; 1."]),
    ],
)
def test_studies(study, phrases, request, tmp_path):
    text = written(request.getfixturevalue(study), tmp_path)
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_long_table_is_cut_with_a_note():
    block = page.table("Long", pd.DataFrame({"person": range(2000, 22_000)}), most=3)
    assert block["caption"] == "The first 3 of 20,000 rows are shown."
    assert [cell for cell, _ in block["columns"][0]["cells"]] == ["2000", "2001", "2002"]


def test_a_file_is_replaced_only_on_request(plan, tmp_path):
    (path := tmp_path / "report.html").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        brt.write_report(plan, path)
    with pytest.raises(UnicodeEncodeError):
        brt.write_report(plan, path, overwrite=True, title="\ud800")
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]
    assert "Sample-size plan" in written(plan, tmp_path, overwrite=True)


def test_another_fits_tables_are_refused(bihm, tables, tmp_path):
    with pytest.raises(ValueError, match="this same fit"):
        written(bihm, tmp_path, tables=tables)
