"""What the package raises and warns of."""


class Error(Exception):
    """A job has failed, or is wrong. Its old output, if it had one, is as it was.

    `file`, `line` and `column` say where in the input, and are `None` where that is not known. If one of the job's
    functions raised an exception, that is the `__cause__`.
    """

    __module__ = "partwise"

    file: str | None = None
    line: int | None = None
    column: str | None = None
    _status = 2


class ArgumentError(Error, TypeError):
    """A keyword is unknown, or an argument has the wrong type."""


class JobWarning(UserWarning):
    """A job's result may not be what was meant, or one of its functions gave a warning."""

    __module__ = "partwise"
