"""The files of the posterior report, and the escaping of user text in each."""

import csv
import html
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import nsray
from nsray.reports.escaping import escape_latex, escape_mathtext
from nsray.reports.posterior import REPORT_FILES
from nsray.reports.posterior_tables import format_conclusions


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory, posterior, vertical_twins, special_names):
    output_directory = tmp_path_factory.mktemp("report")
    priors = {
        special_names[1]: posterior,
        special_names[5]: vertical_twins,
        "no": nsray.InputError("<script>"),
    }
    pulls = [nsray.Pull(special_names[3], 0.25, tension=True)]
    nsray.save_report(
        priors, output_directory, 0.68, before=vertical_twins, last=special_names[3], pulls=pulls
    )
    return output_directory


def test_report_starts_with_result_and_writes_every_file(report_directory, posterior):
    assert [name for name in REPORT_FILES if not (report_directory / name).stat().st_size] == []
    page = (report_directory / "report.html").read_text()
    median, low, high = posterior.draws.radius_at(1.4, 0.68)
    fragments = [f"{median:.2f} km ({low:.2f} to {high:.2f})", "mass_radius.pdf", "Median, 68%"]
    positions = [
        page.index(fragment)
        for fragment in (*fragments, "last_input.pdf", "in tension", "priors.pdf")
    ]
    assert positions == sorted(positions) and "90%" not in page
    numbers = [int(number) for number in re.findall(r"<figcaption>Figure (\d+)", page)]
    assert numbers == list(range(1, 12))


def test_names_are_escaped_in_html_and_csv(report_directory, special_names):
    page = (report_directory / "report.html").read_text()
    assert "<script>" not in page and all(html.escape(name) in page for name in special_names)
    rows = list(
        csv.DictReader((report_directory / "figures/mass_radius.csv").read_text().splitlines())
    )
    assert {row["series"] for row in rows} >= {"a_b%", "'=1+1", "$x^$", "<script>", "_low"}
    assert (
        (report_directory / "figures/priors.csv")
        .read_text()
        .splitlines()[1]
        .startswith("'=1+1,0.68,")
    )


def test_every_citation_has_bibtex_entry(posterior):
    real = nsray.read_observations("data-2025")
    cited = type(posterior)(
        posterior.outcomes, [*real, nsray.PerturbativeQCD()], posterior.settings, 0
    )
    method = nsray.describe_method(cited)
    keys = set(",".join(re.findall(r"\\cite{(.*?)}", method.latex)).split(","))
    assert keys == set(re.findall(r"@article{(.*),", method.bibtex))
    assert keys >= {observation.reference.key for observation in real} | {
        "Hebeler2013",
        "Komoltsev2022",
    }
    assert "Lindblom2010" not in keys


@pytest.mark.skipif(not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs TeX")
def test_names_appear_verbatim_in_pdfs(report_directory, tmp_path, special_names):
    def run_command(*arguments):
        return subprocess.run(
            arguments, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    parts = "".join(
        (report_directory / f"paper/{name}.tex").read_text() for name in ("method", "table")
    )
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{parts}\end{{document}}"
    )
    run_command("pdflatex", "-halt-on-error", "a.tex")
    paper_text = run_command("pdftotext", "a.pdf", "-")
    assert all(text in paper_text for text in ("b%", "=1+1", "<script>", r"\input{y} #&"))
    figure_text = run_command("pdftotext", report_directory / "figures/mass_radius.pdf", "-")
    assert all(name in figure_text for name in special_names[:5])


def test_escape_latex_typesets_only_known_symbols_as_math():
    assert escape_latex("a_b% $x^$") == r"a\_b\% \$x\textasciicircum{}\$"
    assert escape_latex("2 M☉ at n₀, basic_star") == r"2 $M_\odot$ at $n_0$, basic\_star"


@given(st.text("$\\^_{}a%", max_size=8))
def test_escaped_name_is_not_parsed_as_mathtext(name):
    assert Figure().text(0, 0, "")._preprocess_math(escape_mathtext(name)) == (name, False)


def test_unavailable_figures_are_reported_and_stale_files_removed(
    report_directory, vertical_twins, tmp_path
):
    output_directory = shutil.copytree(report_directory, tmp_path / "out")
    (output_directory / "figures/mine.pdf").write_text("mine")
    nsray.save_report(vertical_twins, output_directory)
    page = (output_directory / "report.html").read_text()
    assert "pressure is left out. This prior holds curves alone" in page
    assert "tidal_deformability is left out. These curves have no tidal_deformability" in page
    assert {file.stem for file in output_directory.glob("figures/*")} == {"mass_radius", "mine"}


def test_user_file_is_not_overwritten(posterior, tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/references.bib").write_text("mine")
    with pytest.raises(nsray.InputError, match=r"references\.bib is in the way"):
        nsray.save_report(posterior, tmp_path)
    assert (tmp_path / "paper/references.bib").read_text() == "mine"


def test_missing_text_cell_is_empty(report_directory):
    rows = list(
        csv.DictReader((report_directory / "figures/last_input.csv").read_text().splitlines())
    )
    assert {row["quantity"] for row in rows} == {"", "radius_1_4"}


def test_fixed_prior_reports_bayes_factor_without_sampling_advice(tmp_path):
    rows, mass = ["model,mass,radius"], [0.8, 1.2, 1.6, 1.5, 1.4, 1.8, 2.2]
    for k in range(240):
        twins = zip(mass, [13.02, 13.01, 13, 12, 11, 10.9, 10.8], strict=True)
        smooth = zip(sorted(mass), [12.06, 12.05, 12.04, 12.03, 12.02, 12.01, 12], strict=True)
        rows += [f"m{k},{m},{r + k / 1000}" for m, r in (twins if k % 2 else smooth)]
    (tmp_path / "set.csv").write_text("\n".join(rows))
    settings = nsray.Inference(prior=str(tmp_path / "set.csv"))
    (sentence,) = format_conclusions(
        nsray.infer(nsray.PulsarMass(1.9, 0.02), 0, settings).summary()
    )
    assert re.match(r"Twins: ln B is [-+]0.00 ", sentence)
