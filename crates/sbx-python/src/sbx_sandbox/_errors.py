"""The library's one exception."""

from .report import Report


class SbxError(Exception):
    """sbx could not do its job, or refused a file tool. A command that fails is no such error."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report
        """The report, if sbx has made one."""
