"""Makes a classifier of Adult's incomes fairer between the sexes, over HTTP."""

import argparse
import sys
from pathlib import Path

from fairhead_cli.remote.report_display import show_report
from fairhead_cli.remote.terminal import follow
from fairhead_cli.server.temporary import temporary_service
from fairhead_client import Client, FairheadError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a running service; by default a temporary one is started")
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("adult.csv.gz"))
    parser.add_argument("--report", type=Path, default=Path("fairhead-results/demo.html"))
    options = parser.parse_args()

    with Client(options.url) if options.url else temporary_service() as client:
        dataset = client.upload(options.data)
        print(f"Uploaded {dataset.filename}: {dataset.rows:,} rows.", flush=True)
        job = client.create_job(
            dataset,
            label="income",
            positive=">50K",
            sensitive=["sex"],
            exclude=["fnlwgt"],
            fairness={"notion": "equalized_odds", "max_gap": 0.10},
        )
        follow(client, job)
        show_report(client.report(job))
        print(f"The whole report: {client.download_report(job, options.report).absolute()}")


if __name__ == "__main__":
    try:
        main()
    except (FairheadError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
