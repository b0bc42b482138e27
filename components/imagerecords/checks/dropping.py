"""`--drop`: which images each finding costs."""

from collections.abc import Collection

import numpy as np

from imagerecords.checks.duplicates import outside_one_split
from imagerecords.checks.survey import Survey
from imagerecords.dataset.catalog import Rows


def flagged_rows(survey: Survey, names: Collection[str]) -> dict[str, Rows]:
    """Returns the rows to leave out for each finding. A leak costs train its images, and test none."""
    return {
        name: outside_one_split(survey.catalog, finding.cases, np.maximum)
        if name == "leaks"
        else np.asarray(finding.cases.flatten(), np.int64)
        for finding in survey.findings
        if (name := finding.kind.name) in names
    }
