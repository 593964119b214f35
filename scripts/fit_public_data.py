"""Remake the shipped data sets from the teams' samples: python scripts/fit_public_data.py

The samples are looked for under NSRAY_PUBLIC_DATA. Only fits to them are written.
"""

import os
from pathlib import Path

import numpy as np

import nsray
from nsray.io.observation_files import encode_records
from nsray.io.observation_reader import read_observation
from nsray.io.observation_records import serialize_observation
from nsray.io.star_files import EXAMPLES_DIRECTORY
from nsray.references import Reference

PRODUCTS, ROUNDS, FLOOR = 8, 3000, 1e-7
APJ, APJL = "Astrophys. J.", "Astrophys. J. Lett."

# fmt: off
PAPERS = {paper.key: paper for paper in [
    Reference("Miller2019", "Miller, M. C. and others", 2019,
              "PSR J0030+0451 Mass and Radius from NICER Data and Implications for the Properties "
              "of Neutron Star Matter", APJL, "887", "L24", "1912.05705",
              "10.3847/2041-8213/ab50c5"),
    Reference("Riley2019", "Riley, T. E. and others", 2019,
              "A NICER View of PSR J0030+0451: Millisecond Pulsar Parameter Estimation",
              APJL, "887", "L21", "1912.05702", "10.3847/2041-8213/ab481c"),
    Reference("Miller2021", "Miller, M. C. and others", 2021,
              "The Radius of PSR J0740+6620 from NICER and XMM-Newton Data",
              APJL, "918", "L28", "2105.06979", "10.3847/2041-8213/ac089b"),
    Reference("Salmi2024", "Salmi, T. and others", 2024,
              "The Radius of the High-mass Pulsar PSR J0740+6620 with 3.6 yr of NICER Data",
              APJ, "974", "294", "2406.14466", "10.3847/1538-4357/ad5f1f"),
    Reference("Choudhury2024", "Choudhury, D. and others", 2024,
              "A NICER View of the Nearest and Brightest Millisecond Pulsar: PSR J0437-4715",
              APJL, "971", "L20", "2407.06789", "10.3847/2041-8213/ad5a6f"),
    Reference("Mauviard2025", "Mauviard, L. and others", 2025,
              r"A NICER View of the 1.4 $M_\odot$ Edge-on Pulsar PSR J0614-3329",
              APJ, "995", "60", "2506.14883", "10.3847/1538-4357/ae145d"),
    Reference("Abbott2019", "Abbott, B. P. and others", 2019,
              "GWTC-1: A Gravitational-Wave Transient Catalog of Compact Binary Mergers Observed "
              "by LIGO and Virgo during the First and Second Observing Runs",
              "Phys. Rev. X", "9", "031040", "1811.12907", "10.1103/PhysRevX.9.031040"),
    Reference("Abbott2020", "Abbott, B. P. and others", 2020,
              r"GW190425: Observation of a Compact Binary Coalescence with Total Mass "
              r"$\sim 3.4\,M_\odot$", APJL, "892", "L3", "2001.01761", "10.3847/2041-8213/ab75f5"),
    Reference("Agazie2023", "Agazie, G. and others", 2023,
              "The NANOGrav 15 yr Data Set: Observations and Timing of 68 Millisecond Pulsars",
              APJL, "951", "L9", "2306.16217", "10.3847/2041-8213/acda9a"),
    Reference("Saffer2025", "Saffer, A. and others", 2025,
              "A Lower Mass Estimate for PSR J0348+0432 Based on CHIME/Pulsar Precision Timing",
              APJL, "983", "L20", "2412.02850", "10.3847/2041-8213/adc25e"),
]}
# fmt: on

# A row is a name, a paper, and either a file of samples or a mass with its error.
SETS = {
    "data-2025": [
        ("PSR J0030+0451", "Miller2019", "obs/nicer/J0030_Miller2019_3spot_RM.txt"),
        ("PSR J0740+6620", "Salmi2024", "obs/nicer/J0740_Salmi2024_MR.txt"),
        ("PSR J0437-4715", "Choudhury2024", "obs/nicer/J0437_Choudhury2024_MR.txt"),
        ("PSR J0614-3329", "Mauviard2025", "obs/nicer/J0614_Mauviard2025_MR.txt"),
        ("GW170817", "Abbott2019", "obs/gw170817/gw170817_gwtc1_lowspin_posterior.npz"),
        ("GW190425", "Abbott2020", "untidy/samples/GW190425.npz"),
        ("PSR J1614-2230", "Agazie2023", (1.937, 0.014)),
        ("PSR J0348+0432", "Saffer2025", (1.806, 0.037)),
    ],
    "j0030-riley-2019": [("PSR J0030+0451", "Riley2019", "untidy/samples/J0030_Riley2019.npz")],
    "j0740-miller-2021": [("PSR J0740+6620", "Miller2021", "untidy/samples/J0740_Miller2021.npz")],
}


def read_original(name, source, data_directory):
    """The observation as `infer` reads it from the team's own numbers."""
    if isinstance(source, tuple):
        return nsray.PulsarMass(*source, name=name)
    return read_observation(Path(data_directory, source), name=name)


def fit_factors(grid):
    """Non-negative factors of least Kullback-Leibler divergence, by multiplicative updates."""
    rng = np.random.default_rng(0)
    factors = [rng.uniform(0.5, 1, (PRODUCTS, size)) for size in grid.shape]
    for axis in list(range(3)) * ROUNDS:
        first, second = (factors[other] for other in range(3) if other != axis)
        rest = (first[:, :, None] * second[:, None, :]).reshape(PRODUCTS, -1)
        ratio = np.moveaxis(grid, axis, 0).reshape(grid.shape[axis], -1)
        ratio = ratio / (factors[axis].T @ rest + FLOOR)
        factors[axis] = np.maximum(factors[axis] * (rest @ ratio.T) / rest.sum(1)[:, None], 1e-12)
    return factors


def round_values(value, digits):
    if isinstance(value, list | tuple | np.ndarray):
        return [round_values(item, digits) for item in value]
    return float(f"{value:.{digits}g}")


def fit_record(name, paper, source, data_directory):
    observation = read_original(name, source, data_directory)
    observation.reference = PAPERS[paper]
    record = serialize_observation(observation)
    values = record["values"]
    if record["type"] == "star":
        return record | {"reading": f"mass {source[0]} ± {source[1]} ({PAPERS[paper].label})"}
    if record["type"] == "merger":
        factors = fit_factors(np.array(values.pop("grid")))
        values |= {"floor": FLOOR, "factors": round_values(factors, 4)}
        record["type"] = "fitted merger"
        description = f"a density of {PRODUCTS} products, fitted to the low-spin samples"
    else:
        description = "mass {mass:.2f} ± {mass_error:.2f}, radius {radius:.1f} ± {radius_error:.1f}"
        description = description.format(**record["moments"])
        description += f"; {len(values['weights'])} Gaussians, fitted to the samples"
    record["values"] = {key: round_values(value, 7) for key, value in values.items()}
    return record | {"reading": f"{description} of {PAPERS[paper].label}"}


if __name__ == "__main__":
    for name, rows in SETS.items():
        records = [fit_record(*row, os.environ["NSRAY_PUBLIC_DATA"]) for row in rows]
        (EXAMPLES_DIRECTORY / f"{name}.json").write_bytes(encode_records(records))
