import pytest
import yaml

from nsray import InputError
from nsray.cluster.config import Study
from nsray.cluster.sweep_config import Sweep
from nsray.config import find_config, read_settings


def read_modified_config(tmp_path, config_key, value, name="quick", model=Study):
    config = parent = yaml.safe_load(find_config(name).read_text())
    *sections, key = config_key.split("/")
    for section in sections:
        parent = parent.setdefault(section, {})
    parent[key] = value
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return read_settings(path, model)


def compute_keys(study):
    datasets = {
        name: study.compute_dataset_directory(name) for name in study.ensembles | study.mocks
    }
    trainings = {f"train {name}": study.compute_training_key(name) for name in study.models}
    return (
        datasets
        | trainings
        | {f"save {name}": study.compute_model_key(name) for name in study.models}
    )


FLOW = {"train flow", "save flow"}


@pytest.mark.parametrize(
    ("config_key", "value", "redone"),
    [
        ("report/sets", 1000, set()),
        ("models/flow/calibration_sets", 30_000, {"save flow"}),
        ("models/flow/training/epochs", 7, FLOW),
        ("mocks/set1-n15/noise/radius_error", 0.3, {"set1-n15", *FLOW}),
        ("ensembles/mean-field/count", 999, {"mean-field", "set1-n15", *FLOW}),
    ],
)
def test_setting_invalidates_only_dependent_stages(tmp_path, config_key, value, redone):
    before, after = (
        compute_keys(read_settings("quick", Study)),
        compute_keys(read_modified_config(tmp_path, config_key, value)),
    )
    assert {stage for stage in before if before[stage] != after[stage]} == redone


def test_imported_curves_are_hashed_by_content(tmp_path):
    file = tmp_path / "curves.dat"
    study = Study(ensembles={"mine": {"file": str(file)}})
    directories = set()
    for content in ("1 2 3", "1 2 4"):
        file.write_text(content)
        directories.add(study.compute_dataset_directory("mine"))
    assert len(directories) == 2


@pytest.mark.parametrize(
    ("config_key", "value", "message"),
    [
        ("models/flow/training/epoch", 3, "unknown key 'epoch'; the valid keys are epochs, batch"),
        ("models/flow/data", "set9", r"'set9' is not among the mocks \(set1-n15, table1-n15\)"),
        ("models/flow/data", "table1-n15", "a flow needs mocks with uniform noise"),
        ("models/sound-speed/data", "set1-n15", "six-segment sound_speed prior"),
        ("ensembles/mean-field/file", "x.dat", "either a prior with a count, or a file"),
        ("ensembles/mean-field/splits", {"train": 0.9}, "add up to 1"),
        ("mocks/set1-n15/sets", 10**6, "lower ensembles.mean-field.shard_size"),
        ("name", "../elsewhere", "should match pattern"),
    ],
)
def test_invalid_config_error_names_cause(tmp_path, config_key, value, message):
    with pytest.raises(InputError, match=message):
        read_modified_config(tmp_path, config_key, value)


def test_duplicate_key_is_rejected(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(find_config("quick").read_text() + "seed: 1\n")
    with pytest.raises(InputError, match="'seed' is given twice"):
        read_settings(path, Study)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"network.widht": [8]}, "unknown key 'widht'"),
        ({"network.activation": ["relu", "rulu"]}, "'mish', 'relu'"),
        ({"network.width": {"low": 8, "high": 64}}, "give the number of trials"),
        ({"data": ["other"]}, "must begin with network. or training."),
    ],
)
def test_invalid_search_space_is_rejected(tmp_path, space, message):
    with pytest.raises(InputError, match=message):
        read_modified_config(tmp_path, "sweep/space", space, "appendix_b", Sweep)


def test_the_short_study_differs_from_the_papers_only_in_its_schedule():
    paper, short = (read_settings(name, Study) for name in ("third_family", "third_family_short"))
    schedules = {"models": {"__all__": {"training"}}}
    assert paper.model_dump(exclude=schedules) == short.model_dump(exclude=schedules)
    assert {recipe.training.epochs for recipe in paper.models.values()} == {500}


def test_appendix_b_is_the_papers_grid_with_three_seeds():
    assert len(read_settings("appendix_b", Sweep).sweep.build_grid()) == 4 * 6 * 3


def test_shipped_models_match_shipped_configs():
    from nsray.models.registry import list_shipped_models, load_model

    studies = [
        read_settings(name, Study)
        for name in ("third_family_short", "detector", "sound_speed", "posterior")
    ]
    made = {name: study.select_model(name) for study in studies for name in study.models}
    assert len(list_shipped_models()) == 9
    for name in list_shipped_models():
        # A card states every setting of its day, so this also notices a default that has changed.
        config = made[name].model_dump(exclude={"report", "tracking"})
        assert Study(**load_model(name).card.config) == Study(**config)
