import numpy as np
import pytest

import nsray

SPECIAL_NAMES = ["a_b%", "=1+1", "$x^$", "<script>", "_low", "[x] \\input{y} #&~"]


@pytest.fixture(scope="session")
def special_names():
    return SPECIAL_NAMES


@pytest.fixture(scope="session")
def posterior():
    """A posterior from every kind of source, most with special characters in their names."""
    observations = [
        nsray.MassRadius(1.4, 12.5, 0.1, 0.8, 0.5, name=SPECIAL_NAMES[0]),
        nsray.MassRadius(1.7, 12.0, 0.0, 1.0, name=SPECIAL_NAMES[1]),
        nsray.PulsarMass(2.0, (0.03, 0.05), name=SPECIAL_NAMES[2]),
        nsray.MeasuredMerger(1.186, 400, 200, name=SPECIAL_NAMES[3]),
        nsray.MeasuredMerger(
            1.3, 300, 200, mass_ratio=0.9, mass_ratio_error=0, name=SPECIAL_NAMES[4]
        ),
        nsray.MeasuredStar(
            1.4, tidal_deformability=400, tidal_deformability_error=250, name=SPECIAL_NAMES[5]
        ),
        nsray.MaxMass(high=2.6, error=0.1),
    ]
    return nsray.infer(observations, settings=nsray.Inference(prior="nodes", effective_samples=400))


@pytest.fixture(scope="session")
def vertical_twins(tmp_path_factory):
    """A posterior of vertical curves without Λ, which all have the same likelihood.

    The first branch ends at 1.6 M☉, with radii uniform between 13 and 14 km. The second spans 1.4
    to 2.2 M☉, at a radius that is 3 km smaller.
    """
    rows = ["model,mass,radius"]
    mass = np.concatenate([np.linspace(0.8, 1.6, 9), [1.5], np.linspace(1.4, 2.2, 9)])
    shift = np.repeat([0, 1.5, 3], [9, 1, 9]) + 1e-4 * np.arange(19)
    for model, radius in enumerate(13 + (np.arange(300) + 0.5) / 300):
        rows += [f"m{model},{m},{r}" for m, r in zip(mass, radius - shift, strict=True)]
    file = tmp_path_factory.mktemp("curves") / "upright.csv"
    file.write_text("\n".join(rows))
    return nsray.infer(nsray.PulsarMass(1.9, 0.02), settings=nsray.Inference(prior=str(file)))
