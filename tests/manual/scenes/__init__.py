"""What each page takes for granted, and which of its examples are run elsewhere.

A scene lays out a page's inputs, yields its session, and then checks what its examples left behind. The
other tables list examples by their page and the start of their text: `RUN_IN_CI` with the test that runs
each, `RUN_ONLY_BY` under a make target that CI leaves out, and `NOT_RUN` with the reason.
"""

from manual.scenes import checks, datasets, front, inputs, pipelines, reading, running

_SUBJECTS = (checks, datasets, front, inputs, pipelines, reading, running)

SCENES = {page: scene for subject in _SUBJECTS for page, scene in subject.SCENES.items()}
RUN_IN_CI = {entry: test for subject in _SUBJECTS for entry, test in subject.RUN_IN_CI.items()}
RUN_ONLY_BY = front.RUN_ONLY_BY | reading.RUN_ONLY_BY
RUN_BY = RUN_IN_CI | {entry: test for tests in RUN_ONLY_BY.values() for entry, test in tests.items()}
NOT_RUN = {entry: reason for subject in _SUBJECTS for entry, reason in subject.NOT_RUN.items()}


def is_listed(example, entries=RUN_BY | NOT_RUN):
    return any(example.page == page and example.text.startswith(start) for page, start in entries)
