"""The client's exceptions."""

from collections.abc import Sequence

from fairhead_client.results import Fault, Job


class FairheadError(Exception):
    """The service refused a request, or the request could not be made.

    Attributes:
        code: A stable name for the cause, such as `unknown_column` or `unreachable`.
        detail: What is wrong, in words.
        field: The dotted path of the field at fault, or None.
        hint: What to do about it, or None.
        status: The HTTP status, or None if there was no response.
        errors: Each fault of a request that did not fit the schema.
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
        # Unpickling, for example from another process, calls the class with these arguments.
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
    """The job failed or was cancelled. `code` is the code of its error, or `job_cancelled`.

    Attributes:
        job: The job as it ended.
    """

    def __init__(self, job: Job) -> None:
        if cause := job.error:
            detail = f"The job {job.id} failed. {cause.detail}"
            super().__init__(cause.code, detail, cause.field, cause.hint)
        else:
            super().__init__(f"job_{job.status}", f"The job {job.id} was {job.status}.")
        self.args = (job,)
        self.job = job


class WaitTimeoutError(FairheadError):
    """`Client.wait` timed out. The job has not been cancelled.

    Attributes:
        job: The job as it was last seen.
    """

    def __init__(self, job: Job) -> None:
        detail = f"The job {job.id} is still {job.status}."
        super().__init__("wait_timeout", detail, hint="Wait again, or cancel it.")
        self.args = (job,)
        self.job = job
