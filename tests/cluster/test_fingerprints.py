"""Which changes give a stage another fingerprint. `tests/stages` holds the fingerprints' values."""

import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import create_model

import nsray
from nsray.cluster.config import Study
from nsray.cluster.sweep_config import Sweep
from nsray.config import Settings, read_settings
from nsray.forecasting.injections import Calibration
from nsray.io.stored import fingerprints
from nsray.io.stored.fingerprints import compute_fingerprint
from nsray.io.stored.stage_versions import STAGE_VERSIONS
from nsray.models.kinds import MODEL_KINDS

TINY = Path(__file__).with_name("tiny.yaml")
FLOW = {"train flow", "save flow", "test flow"}
SPEED = {"train speed", "save speed", "test speed"}
MOCKS_AND_MODELS = {"precise", "rough", *FLOW, *SPEED}


def compute_keys():
    study = read_settings(TINY, Study)
    stages = {
        "train": study.compute_training_key,
        "save": study.compute_model_key,
        "test": study.compute_result_key,
    }
    keys = {f"{verb} {name}": key(name) for verb, key in stages.items() for name in study.models}
    keys |= {name: study.compute_dataset_directory(name) for name in study.ensembles | study.mocks}
    return keys | {"report": study.compute_report_key()}


def find_changed_stages(before):
    return {stage for stage, key in compute_keys().items() if key != before[stage]}


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("ensemble", {"mean-field", "segments", *MOCKS_AND_MODELS, "report"}),
        ("curve-import", set()),
        ("mocks", {*MOCKS_AND_MODELS, "report"}),
        ("training/sound_speed", {*SPEED, "report"}),
        ("saving/flow", {"save flow", "test flow", "report"}),
        ("evaluation/flow", {"test flow", "report"}),
        ("report", {"report"}),
    ],
)
def test_version_changes_its_stage_and_later_stages(monkeypatch, stage, expected):
    before = compute_keys()
    stage, _, kind = stage.partition("/")
    versions = MODEL_KINDS[kind].stage_versions if kind else STAGE_VERSIONS
    monkeypatch.setitem(versions, stage, versions[stage] + 1)
    assert find_changed_stages(before) == expected


def test_table1_values_change_every_stage_after_the_ensembles(monkeypatch, request):
    before = compute_keys()
    request.addfinalizer(fingerprints.read_example_values.cache_clear)
    fingerprints.read_example_values.cache_clear()
    monkeypatch.setattr(fingerprints, "read_stars", lambda _: nsray.read_stars("nicer"))
    assert find_changed_stages(before) == {*MOCKS_AND_MODELS, "report"}


def test_renaming_modules_classes_and_functions_changes_no_fingerprint(tmp_path):
    package = tmp_path / "nsray"
    shutil.copytree(Path(nsray.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
    names = (
        "EnsembleSettings|MeanFieldPrior|FlowRecipe|MeasuredStar|make_shard|mock_sets|run_trials"
    )
    for file in [*package.rglob("*.py"), package / "__init__.pyi"]:
        file.write_text(re.sub(rf"\b({names})\b", r"\1_renamed", file.read_text()))
    (package / "simulation/mock_sets.py").rename(package / "simulation/mock_sets_renamed.py")
    script = f"""
import nsray
from nsray.cluster.config import Study
from nsray.forecasting.injections import Calibration
from nsray.config import read_settings
star = dict(mass=2, mass_error=0.1, radius=12, radius_error=1)
print(nsray.__file__)
print(read_settings({str(TINY)!r}, Study).compute_report_key())
print(Calibration(inference=dict(evidence=dict(stars=[star]))).compute_key())
"""
    renamed, original = (
        subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).splitlines()
        for root in (tmp_path, Path(nsray.__file__).parents[1])
    )
    assert renamed[0] == str(package / "__init__.py")
    assert renamed[1:] == original[1:]


def hash_defaults(**fields):
    model = create_model("Options", __base__=Settings, __module__="nsray.options", **fields)
    return compute_fingerprint("ensemble", model())


@pytest.mark.parametrize(
    ("annotation", "defaults"),
    [(float, [0.0, 0.5, 1.0]), (bool, [False, True]), (bool | None, [None, False, True])],
)
def test_changed_default_changes_the_fingerprint(annotation, defaults):
    assert len({hash_defaults(value=(annotation, default)) for default in defaults}) == len(
        defaults
    )


def test_new_setting_that_is_off_by_default_changes_nothing():
    added = {"a": (float | None, None), "b": (bool, False), "c": (tuple, ()), "d": (float, 0.0)}
    assert hash_defaults(size=(int, 3), **added) == hash_defaults(size=(int, 3))


def test_explicit_default_changes_nothing():
    explicit = nsray.HybridPrior(**nsray.HybridPrior().model_dump(mode="json"))
    default = compute_fingerprint("ensemble", nsray.HybridPrior())
    assert compute_fingerprint("ensemble", explicit) == default


def test_study_seed_counts_for_a_model_without_datasets():
    models = {"network": {"kind": "posterior", "training": {"epochs": 1}}}
    assert (
        len({Study(seed=seed, models=models).compute_training_key("network") for seed in (0, 1)})
        == 2
    )


def test_integer_and_real_intervals_are_different_sweeps(tiny_config):
    spaces = [{"network.tail_bound": {"low": low, "high": 8}} for low in (1, 1.0)]
    assert (
        len({Sweep(**tiny_config("flow"), sweep={"space": s, "trials": 2}).key for s in spaces})
        == 2
    )


def test_fixed_prior_counts_by_its_content(tmp_path):
    keys = set()
    for content in ("1 2 3", "1 2 4"):
        (tmp_path / "curve.dat").write_text(content)
        keys.add(compute_fingerprint("injections", nsray.Inference(prior=str(tmp_path))))
    assert len(keys) == 2


def test_injection_count_matters_only_where_it_selects_the_tables(monkeypatch):
    monkeypatch.setattr("nsray.forecasting.injections.solve_one_branch_tables", lambda _: range(50))

    def count_keys(truths, *counts):
        return len({Calibration(truths=truths, injections=n).compute_key() for n in counts})

    assert (count_keys("prior", 10, 20), count_keys("published", 10, 20, 50, 200)) == (1, 3)


USER_MODULE = '''
import nsray
import user_helpers
from user_helpers import describe_core

EPOCHS = 10
LABEL = "soft"

def format_label():
    """Docstring."""
    return LABEL

class Base(nsray.SoundSpeedPrior):
    def describe(self):
        return format_label() + describe_core() + user_helpers.CRUST

class Mine(Base):
    pass
'''
USER_HELPERS = 'CRUST = "thin"\nUNUSED = 1\ndef describe_core():\n    return "quark"\n'


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("return LABEL", "return LABEL * 2", True),
        ('"soft"', '"stiff"', True),
        ('"quark"', '"hyperon"', True),
        ('"thin"', '"thick"', True),
        ("EPOCHS = 10", "EPOCHS = 200", False),
        ("UNUSED = 1", "UNUSED = 22", False),
        ('"""Docstring."""', '"""Another."""  # And a comment', False),
    ],
)
def test_user_prior_counts_by_its_source_and_helpers(tmp_path, monkeypatch, old, new, is_changed):
    """No edit here changes the draws."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources, keys = {"user_prior": USER_MODULE, "user_helpers": USER_HELPERS}, []
    for replacement in (old, new):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, replacement))
        keys.append(compute_fingerprint("ensemble", importlib.import_module("user_prior").Mine()))
        for name in sources:
            del sys.modules[name]
    assert (keys[0] != keys[1]) == is_changed


def test_user_prior_without_a_file_counts_by_its_name_and_draws():
    def define_prior(name, power):
        names = {"nsray": nsray, "__name__": "notebook"}
        source = f"""class {name}(nsray.SoundSpeedPrior):
            def from_unit_cube(self, cube):
                return super().from_unit_cube(cube**{power})"""
        exec(source, names)
        return nsray.HybridPrior(hadronic=names[name]())

    cases = [("Mine", 1), ("Mine", 1), ("Other", 1), ("Mine", 2)]
    first, again, *others = (compute_fingerprint("ensemble", define_prior(*c)) for c in cases)
    assert first == again
    assert len({first, *others}) == 3
