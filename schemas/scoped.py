"""One golem's settings: the fleet's, overridden by its clade's and then by its own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from daimon.schemas.events import clade_of
from daimon.schemas.settings import Settings

_NOT_SECTIONS = ("rules", "clades", "golems")
SECTIONS = tuple(name for name in Settings.__struct_fields__ if name not in _NOT_SECTIONS)
#: These settings cannot be overridden, since a worker shares them among all its golems.
_OF_THE_FLEET = (("memory", "model"), ("memory", "index_budget_mb"))


def overridden(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Apply `overrides`, or raise `msgspec.ValidationError` if they are not valid."""
    for name, section in overrides.items():
        if name not in SECTIONS or not isinstance(section, Mapping):
            raise msgspec.ValidationError(
                f"`{name}` is not a section that a clade or golem can have: {', '.join(SECTIONS)}"
            )
    for name, key in _OF_THE_FLEET:
        if key in overrides.get(name, ()):
            raise msgspec.ValidationError(f"`{name}.{key}` can be set only for the whole fleet")
    merged = {
        name: msgspec.to_builtins(getattr(settings, name)) | dict(section)
        for name, section in overrides.items()
    }
    changed = msgspec.convert(merged, Settings)
    return replace(settings, **{name: getattr(changed, name) for name in merged})


class ScopedSettings:
    """Caches merged settings, so a moved golem must enter `former_names` before its lookup."""

    def __init__(self, settings: Settings, former_names: Mapping[str, Sequence[str]] = {}) -> None:
        self.fleet = settings
        self._former_names = former_names
        self._is_uniform = not (settings.clades or settings.golems)
        self._clades: dict[str | None, Settings] = {}
        self._golems: dict[str, Settings] = {}

    def of_clade(self, clade: str | None) -> Settings:
        if clade is None or clade not in self.fleet.clades:
            return self.fleet
        if clade not in self._clades:
            self._clades[clade] = overridden(self.fleet, self.fleet.clades[clade])
        return self._clades[clade]

    def of(self, golem: str) -> Settings:
        if self._is_uniform:
            return self.fleet
        if golem not in self.fleet.golems and golem not in self._former_names:
            return self.of_clade(clade_of(golem))
        if golem not in self._golems:
            settings = self.fleet
            for _, overrides in layers(settings, golem, self._former_names.get(golem, ())):
                settings = overridden(settings, overrides)
            self._golems[golem] = settings
        return self._golems[golem]


def layers(
    settings: Settings, golem: str, former_names: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a golem's overrides, lowest priority first, each with a label for its source.

    A golem that has moved keeps the section of its former name until it is given its own.
    """
    if (clade := clade_of(golem)) and clade in settings.clades:
        yield f"clade {clade}", settings.clades[clade]
    if name := next((each for each in (golem, *former_names) if each in settings.golems), None):
        yield f"golem {name}", settings.golems[name]
