"""What the client raises."""

from collections.abc import Sequence

from fairhead_client.results import Fault, Job


class FairheadError(Exception):
    """A problem that the service stated, or that kept it from being asked.

    `code` is stable, `field` is the dotted path at fault, and `hint` says what to do. `status` is
    the HTTP status if there was one, and `errors` lists each fault of a request that had several.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        field: str | None = None,
        hint: str | None = None,
        status: int | None = None,
        errors: Sequence[Fault] = (),
    ) -> None:
        # Pickling, as between processes, calls the class with these.
        super().__init__(code, detail)
        self.code = code
        self.detail = detail
        self.field = field
        self.hint = hint
        self.status = status
        self.errors = list(errors)

    def __str__(self) -> str:
        return f"{self.detail} {self.hint}" if self.hint else self.detail


class JobFailedError(FairheadError):
    """The job ended without results. The code is its cause's, or `job_cancelled`."""

    def __init__(self, job: Job) -> None:
        if cause := job.error:
            detail = f"The job {job.id} failed. {cause.detail}"
            super().__init__(cause.code, detail, cause.field, cause.hint)
        else:
            super().__init__(f"job_{job.status}", f"The job {job.id} was {job.status}.")
        self.args = (job,)
        self.job = job


class WaitTimeoutError(FairheadError):
    """The wait is over, and the job goes on."""

    def __init__(self, job: Job) -> None:
        detail = f"The job {job.id} is still {job.status}."
        super().__init__("wait_timeout", detail, hint="Wait again, or cancel it.")
        self.args = (job,)
        self.job = job
