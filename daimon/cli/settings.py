"""The command that shows which settings are in force."""

from collections.abc import Iterator
from typing import Any

import msgspec

from daimon.cli.common import Args, Commands, backend, print_rows
from daimon.client.backend import former_names, journalled_settings
from daimon.schemas.errors import InvalidInput
from daimon.schemas.scoped import SECTIONS, layers
from daimon.schemas.settings import DEFAULTS, Settings


def register(commands: Commands) -> None:
    parser = commands.add("settings", settings)
    parser.add_argument("golem", nargs="?", help="otherwise the fleet's")
    parser.add_argument("--changed", action="store_true", help="leave out the defaults")


def settings(args: Args) -> None:
    """Show the settings in force for a golem, and where each comes from.

    They are the journal's, which daimon.toml reaches at the next write or start of intake.
    """
    with backend(args) as (opened, _):
        in_force = journalled_settings(opened, require_ready=True)
        former = former_names(opened, args.golem).get(args.golem, []) if args.golem else []
    if in_force is None:
        raise InvalidInput(
            "this release has not written to the journal yet; publish an event first"
        )
    rows = (
        row
        for row in _sources(in_force, args.golem, former)
        if not args.changed or row[2] != "default"
    )
    print_rows(("setting", "value", "source"), rows, as_json=args.json)


def _sources(
    in_force: Settings, golem: str | None, former: list[str]
) -> Iterator[tuple[str, Any, str]]:
    over_the_fleet = list(layers(in_force, golem, former)) if golem else []
    for section in SECTIONS:
        defaults = msgspec.to_builtins(getattr(DEFAULTS, section))
        for key, value in msgspec.to_builtins(getattr(in_force, section)).items():
            found = (value, "default" if value == defaults[key] else "fleet")
            for source, overrides in over_the_fleet:
                if key in overrides.get(section, ()):
                    found = (overrides[section][key], source)
            yield f"{section}.{key}", *found
