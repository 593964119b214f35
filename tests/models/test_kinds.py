import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import nsray.models
from nsray.models.base import Model
from nsray.models.kinds import MODEL_KINDS
from nsray.models.training.recipes import BaseRecipe

PARAMETER_COUNTS = [
    ("training", "train_network", 3),
    ("training", "save_model", 6),
    ("metrics", "compute_metrics", 3),
    ("report", "add_sections", 2),
    ("figure", "build_figure", 2),
]


def test_every_subpackage_with_a_recipe_is_registered():
    recipe_paths = Path(nsray.models.__file__).parent.glob("*/recipe.py")
    assert {path.parent.name for path in recipe_paths} == set(MODEL_KINDS)


@pytest.mark.parametrize("kind_name", MODEL_KINDS)
def test_kind_has_model_recipe_and_stage_versions(kind_name):
    kind = MODEL_KINDS[kind_name]
    model_class = kind.import_module("model").MODEL_CLASS
    assert issubclass(model_class, Model) and not inspect.isabstract(model_class)
    recipe_class = kind.import_module("recipe").RECIPE_CLASS
    assert issubclass(recipe_class, BaseRecipe)
    assert recipe_class.model_fields["kind"].default == kind_name
    assert set(kind.stage_versions) == {"training", "saving", "evaluation"}


@pytest.mark.parametrize(("module_name", "function_name", "parameter_count"), PARAMETER_COUNTS)
@pytest.mark.parametrize("kind_name", MODEL_KINDS)
def test_kind_has_function(kind_name, module_name, function_name, parameter_count):
    kind = MODEL_KINDS[kind_name]
    if module_name == "training":
        pytest.importorskip(kind.import_module("recipe").RECIPE_CLASS.framework)
    function = getattr(kind.import_module(module_name), function_name)
    assert len(inspect.signature(function).parameters) == parameter_count


def test_loading_a_model_imports_only_its_model_module():
    code = "import sys, nsray; nsray.load_model('third-family'); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    prefixes = tuple(f"nsray.models.{kind_name}." for kind_name in MODEL_KINDS)
    kind_modules = [name for name in module_names if name.startswith(prefixes)]
    assert kind_modules == ["nsray.models.third_family.model"]
