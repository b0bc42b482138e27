"""Options for how a conversion runs. None of them changes a byte of a dataset in a new OUT."""

import re
from dataclasses import dataclass
from typing import Any

from imagerecords.options import values
from imagerecords.options.declaration import option


def _beam_flag(value: Any) -> str:
    if not re.fullmatch(r"--\w[\w-]*(=.+)?", flag := values.text(value), re.DOTALL) or flag == "--runner":
        raise ValueError("give one of Beam's flags with its value, as in --beam-arg=--runner=DataflowRunner")
    return flag


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Running"""

    max_bad: values.Allowance | None = option(
        None,
        parse=values.allowance,
        metavar="N|P%",
        help="More rejected files than this fail the run; 0 is strict. By default 10 files or 5%, "
        "whichever is more, but never over half of the files, a whole class or a given split.",
    )
    replace: bool = option(
        False,
        parse=values.boolean,
        help="Starts OUT afresh: over an unrelated dataset, and with new class ids.",
    )
    workers: int | None = option(
        None,
        parse=values.integer(1, 1024),
        metavar="N",
        help="Worker processes. By default one per core, within a container's limits on CPU and memory.",
    )
    memory: int | None = option(
        None,
        parse=values.byte_count,
        metavar="SIZE",
        help="For the images that workers hold at one time; larger ones take turns. By default half of "
        "what is free.",
    )
    file_timeout: int = option(
        300, parse=values.integer(1, 1_000_000), metavar="SECONDS", help="Rejects a file that takes longer."
    )
    cache_dir: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Keeps what was found about each file outside OUT, for later runs into any folder.",
    )
    beam_arg: tuple[str, ...] = option(
        (),
        parse=values.several(_beam_flag),
        metavar="FLAG",
        repeatable=True,
        help="A flag for Apache Beam; repeatable. --beam-arg=--runner=NAME moves the work to that runner, "
        "and without one it stays on this machine.",
    )
