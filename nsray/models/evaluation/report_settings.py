"""The settings of a study's evaluation."""

from pydantic import Field

from nsray.config import Settings


class ReportSettings(Settings):
    """The `report` section of a study's config.

    Parameters
    ----------
    sets : int, default 20000
        The number of mock sets from which each rate is estimated.
    twin_tables : tuple of str, optional
        EOS tables with two stable branches on which to evaluate the detectors, in addition to the
        built-in one.
    published_tables : bool, default False
        Whether to evaluate the third-family detector on LALSuite's one-branch tables, and a neural
        posterior on all of them. Requires LALSuite.
    exact_campaigns : int, default 20
        The number of campaigns on which the sampler checks a neural posterior, at a few seconds
        each.
    """

    sets: int = Field(20_000, ge=500, le=1_000_000)
    twin_tables: tuple[str, ...] = ()
    published_tables: bool = False
    exact_campaigns: int = Field(20, ge=1, le=10_000)
