"""Observation classes that are defined outside nsray."""

import numpy as np
import pytest
from pytest import approx

import nsray
from nsray.errors import FileFormatError
from nsray.io.observation_reader import parse_observations
from nsray.io.observation_records import deserialize_observation, serialize_observation
from nsray.observations.base import CLASSES_BY_COLUMNS, CLASSES_BY_RECORD_TYPE, Observation
from nsray.observations.custom_likelihoods import Quantities
from nsray.reports.posterior_figures.observation_contours import build_plot_sources


@pytest.fixture
def radius_class():
    """Define a radius at 1.4 M☉ as a new class, and unregister it afterwards."""

    class CanonicalRadius(Observation):
        kind, record_type = "radius at 1.4 M☉", "canonical radius"
        stars_file_columns = ("radius",)
        contour_style = "solid"

        def __init__(self, radius, radius_error, name="R(1.4)"):
            self.radius, self.radius_error, self.name = radius, radius_error, name

        def compare(self, segments):
            radius = Quantities(segments, self.name).radius(1.4)
            misfit = np.nan_to_num(((radius - self.radius) / self.radius_error) ** 2, nan=np.inf)
            return np.array([-misfit / 2, misfit])

        def to_values(self):
            return {"radius": self.radius, "radius_error": self.radius_error}

        def tabulate_density(self):
            z = np.linspace(-5, 5, 101)
            density = np.exp(-(z[:, None] ** 2 + z**2) / 2)
            return 1.4 + 0.01 * z, self.radius + self.radius_error * z, density

    yield CanonicalRadius
    CLASSES_BY_RECORD_TYPE.pop("canonical radius", None)
    del CLASSES_BY_COLUMNS[frozenset(["radius"])]


def test_new_class_is_read_inferred_saved_and_loaded(radius_class, tmp_path):
    observations = parse_observations("name,mass,radius\nA,,13.0 ± 0.2\nB,2.0 ± 0.04,")
    assert [type(observation) for observation in observations] == [radius_class, nsray.PulsarMass]
    settings = nsray.Inference(hypothesis="smooth", effective_samples=200)
    posterior = nsray.infer(observations, 0, settings)
    assert posterior.radius_1_4 == approx((13.0, 12.67, 13.33), abs=0.15)

    nsray.save_result(posterior, tmp_path / "result")
    loaded = nsray.load_result(tmp_path / "result").observations
    assert (
        type(loaded[0]) is radius_class and vars(loaded[0]).items() >= vars(observations[0]).items()
    )
    assert nsray.infer(loaded, 0, settings).radius_1_4 == posterior.radius_1_4


def test_new_class_has_contours(radius_class):
    (source,) = build_plot_sources([radius_class(13.0, 0.2), nsray.MaxMass(high=2.3)])
    (contour,) = source.contours
    # 68% of a bivariate normal lies within √(−2 ln 0.32) = 1.51 standard deviations.
    assert np.ptp(contour[:, 0]) / 2 == approx(1.51 * 0.2, rel=0.02)


def test_row_without_required_argument_is_rejected(radius_class):
    with pytest.raises(nsray.InputError, match="line 2: A has no radius_error"):
        parse_observations("name,mass,radius\nA,,13.0\nB,2.0 ± 0.04,")


def test_record_of_unregistered_class_is_rejected(radius_class):
    record = serialize_observation(radius_class(13.0, 0.2))
    del CLASSES_BY_RECORD_TYPE["canonical radius"]
    with pytest.raises(FileFormatError, match="'canonical radius' has not been imported"):
        deserialize_observation(record)


def test_subclass_with_another_likelihood_does_not_inherit_record_type():
    class RenamedPulsar(nsray.PulsarMass):
        kind = "radio pulsar"

    class TemperedPulsar(nsray.PulsarMass):
        def compare(self, segments):
            return super().compare(segments) / 2

    assert serialize_observation(RenamedPulsar(2.0, 0.04))["type"] == "star"
    record = serialize_observation(TemperedPulsar(2.0, 0.04))
    assert (record["type"], record["values"]) == ("code", {})


def test_duplicate_record_type_is_rejected():
    with pytest.raises(TypeError, match="'star', which MeasuredStar already has"):

        class Duplicate(Observation):
            record_type = "star"
