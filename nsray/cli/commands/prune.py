"""`nsray prune`: delete what later runs have superseded."""

from typing import Annotated

from typer import Argument, Option

from nsray.cli.output import JsonOption, print_json, print_table


def prune(
    directory: Annotated[str, Argument(help="An output directory, or its URI.")],
    dry_run: Annotated[bool, Option("--dry-run", help="List them, and delete nothing.")] = False,
    json: JsonOption = False,
) -> None:
    """Delete the superseded datasets, models and results of an output directory."""
    from rich.filesize import decimal as format_size

    from nsray.io.stored.pruning import prune_directory

    pruned = prune_directory(directory, dry_run)
    if json:
        return print_json({"dry_run": dry_run, "paths": [entry._asdict() for entry in pruned]})
    if not pruned:
        return print(f"Nothing in {directory} is superseded.")
    rows = [(path, format_size(size), kept_count or "") for path, size, kept_count in pruned]
    print_table(("Superseded", "Size", "Your files, kept"), rows)
    total_size = format_size(sum(entry.byte_count for entry in pruned))
    return print(f"{'Would delete' if dry_run else 'Deleted'} {total_size} in {directory}.")
