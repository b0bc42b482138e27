"""Declares an option once, for flags, keywords, YAML keys and the component's arguments alike."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.wording import suggestion

Group = TypeVar("Group")


class Declaration(NamedTuple):
    default: Any
    parse: Callable[[Any], Any]
    help: str
    metavar: str
    repeatable: bool


def option(
    default: Any, *, parse: Callable[[Any], Any], help: str = "", metavar: str = "", repeatable: bool = False
) -> Any:
    """Declares a dataclass field as an option.

    `parse` takes text or a Python value, and raises a ValueError that says what would work. The
    parser of a repeatable option also takes a list. An option without a metavar is a switch.
    """
    metadata = {"option": Declaration(default, parse, help, metavar, repeatable)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def switch(help: str = "") -> Any:
    """Declares an option that is off unless it is given."""
    return option(False, parse=values.boolean, help=help)


def one_of(choices: Collection[Any], default: Any = None, help: str = "") -> Any:
    metavar = "|".join(map(str, choices)).replace("_", "-")
    return option(default, parse=values.choice(*choices), metavar=metavar, help=help)


def repeated(parse_one: Callable[[Any], Any], *, metavar: str, help: str) -> Any:
    """Declares an option that may be given several times, and holds a tuple."""
    return option((), parse=values.several(parse_one), metavar=metavar, help=help, repeatable=True)


def declared(group: Any) -> dict[str, Declaration]:
    """Returns the options of a dataclass, by name."""
    return {f.name: f.metadata["option"] for f in dataclasses.fields(group) if "option" in f.metadata}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known) or f" The options are: {', '.join(sorted(known))}."
            raise UsageError(f"There is no option {name!r}.{hint}")


def build(group: type[Group], given: Mapping[str, Any], *, as_keywords: bool = False) -> Group:
    """Parses the given values into the dataclass. None stands for the default.

    A message names the flag, or with `as_keywords` the keyword, for a function that has no command.
    """
    declarations = declared(group)
    refuse_unknown(given, declarations)
    parsed = {}
    for name, value in given.items():
        if value is not None:
            try:
                parsed[name] = declarations[name].parse(value)
            except ValueError as problem:
                if as_keywords:
                    raise UsageError(f"{name}={value!r:.200} will not do: {problem}.") from None
                # A repeatable flag gives a tuple, even if it was typed once.
                typed = value[0] if isinstance(value, tuple) and len(value) == 1 else value
                end = "" if str(problem).endswith("?") else "."
                raise UsageError(f"{flag(name)} cannot be {typed!r:.200}: {problem}{end}") from None
    return group(**parsed)


def build_part(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Builds the dataclass from those of the given values that are its own."""
    return build(group, {name: given[name] for name in declared(group) if name in given})


def to_mapping(group: Any, *, with_defaults: bool = False) -> dict[str, Any]:
    """Returns the values that differ from their defaults, in a form that JSON holds and `build` takes.

    What is stored needs `with_defaults`, which adds each default that sets a value, so that it may change.
    """
    given = ((name, getattr(group, name), each.default) for name, each in declared(group).items())
    return {
        name: _plain(value)
        for name, value, default in given
        if value != default or (with_defaults and value not in (None, ()) and value is not False)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | None) else str(value)
