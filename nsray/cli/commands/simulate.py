"""`nsray simulate`: one mock stars file."""

import shlex
from typing import Annotated

from typer import Argument, Option

from nsray.cli.diagnostics import logger, register_compilation_notice

CampaignArgument = Annotated[
    str, Argument(help="A YAML file, or strobe-x, ligo-o5 or einstein-telescope.")
]


def simulate(
    campaign: CampaignArgument,
    truth: Annotated[
        str, Option(metavar="EOS", help="A name such as FSU2R, a table, or a file of one curve.")
    ],
    out: Annotated[str, Option(metavar="FILE", help="The stars file to write, as CSV.")],
    seed: Annotated[int, Option(help="The same seed gives the same file.")] = 0,
) -> None:
    """Observe a true equation of state with a campaign, and write the mock stars file."""
    from nsray.simulation import mock_files
    from nsray.simulation.campaign import read_campaign

    register_compilation_notice()
    campaign_settings = read_campaign(campaign)
    rows = mock_files.simulate(campaign_settings, truth, seed, out)
    logger.info(f"Wrote {len(rows):,} mock observations to {out}")
    if campaign_settings.include:
        command_line = shlex.join(["nsray", "infer", out, *campaign_settings.include])
        logger.info(
            f"The file holds no real data. With those that the campaign includes: {command_line}"
        )
