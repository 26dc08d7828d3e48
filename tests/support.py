import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def skip_or_fail(reason):
    """Skips a test whose program or dataset is absent, unless the run promises that all are."""
    if os.environ.get("FAIRHEAD_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
