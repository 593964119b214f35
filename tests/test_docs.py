"""The manual's examples. Those that start Ray run, in small, with the cluster and service tests."""

import re
import shlex
import subprocess
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray.eos.priors.registry import is_prior_source, read_prior

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


COMMANDS = sorted(
    {
        shlex.join(shlex.split(line, comments=True))
        for page in PAGES
        for block in extract_code_blocks(page, "sh")
        for line in block.splitlines()
        if re.match("nsray (solve|score|infer|observations) ", line)
    }
)


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page, "python")], ids=lambda p: p.name
)
def test_python_examples_hold(page):
    names = {}
    for block in extract_code_blocks(page, "python"):
        assert "assert " in block
        exec(block, names)


@pytest.mark.slow
def test_the_examples_of_the_first_release_still_hold():
    def run_git(*arguments):
        return subprocess.run(
            ["git", "-C", ROOT, *arguments], capture_output=True, text=True
        ).stdout

    pages = run_git("ls-tree", "-r", "--name-only", "088f268", "README.md", "docs").split()
    if not pages:
        pytest.skip("this copy has no history")
    Path("manual.md").write_text(
        run_git("show", *(f"088f268:{p}" for p in pages if p.endswith(".md")))
    )
    examples = extract_code_blocks(Path("manual.md"), "python")
    assert len(examples) == 7
    for block in examples:
        # The changelog's upgrade step: public names are imported from `nsray` itself.
        exec(re.sub(r"from nsray\.[\w.]+ import", "from nsray import", block), {})


def compute_expected_output(verb, first, *rest):
    """What a command must print, as the Python interface finds it."""
    names = [first, *takewhile(lambda word: not word.startswith("-"), rest)]
    if verb == "solve" and is_prior_source(first):
        heaviest = nsray.solve(read_prior(first).sample(10_000)).max_mass
        return ["{:.2f} ({:.2f} to {:.2f})".format(*np.nanquantile(heaviest, [0.5, 0.05, 0.95]))]
    if verb == "solve":
        curve = nsray.solve(nsray.read_eos(first))
        return [f"{curve.max_mass:.4f} M☉", f"{curve.branches[0].radius[-1]:.3f}"]
    if verb == "observations":
        return [f"{nsray.read_observations(name)[-1].name}: " for name in names]
    if verb == "infer":
        priors = [value for option, value in pairwise(rest) if option == "--prior"]
        settings = nsray.Inference(prior=priors[0]) if priors else None
        result = nsray.infer(nsray.read_observations(*names), settings=settings)
    elif first == "posterior":
        result = nsray.load_model(first).score(nsray.read_observations(names[1]))
    else:
        result = nsray.load_model(first).score(nsray.read_stars(names[1], partial=True))
    if hasattr(result, "radius_1_4"):
        return [f"{result.radius_1_4.median:.2f}", f"{result.max_mass.median:.2f}"]
    if hasattr(result, "p_value"):
        return [f" {result.p_value_text} ", f" {result.power:.0%} "]
    return [f" {value:.2f}  " for value in result.cs2]


@pytest.mark.parametrize("line", COMMANDS)
def test_command_examples_print_what_python_finds(command, line):
    arguments = shlex.split(line)[1:]
    run = command(*arguments)
    assert run.returncode == 0, run.stderr
    assert [text for text in compute_expected_output(*arguments) if text not in run.stdout] == []
    written = [value for option, value in pairwise(arguments) if option in ("--out", "--plot")]
    assert [name for name in written if not Path(name).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
