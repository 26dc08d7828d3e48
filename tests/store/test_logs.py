import json
import subprocess
import sys

SCRIPT = """
import logging
from fairhead_store.logs import log_context, start_logging
start_logging("auto")
with log_context(job_id="job_1"):
    try:
        float("Confi" + "dential")
    except ValueError:
        logging.getLogger("fairhead_worker").exception("It broke")
"""


def test_a_crash_is_one_line_of_json_that_quotes_no_value():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    line = json.loads(output)
    assert (line["level"], line["message"], line["job_id"]) == ("error", "It broke", "job_1")
    assert "ValueError" in line["trace"]
    assert "Confidential" not in output
