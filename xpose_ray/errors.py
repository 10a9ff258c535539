"""The two ways that work goes wrong: a bad set-up stops the job, a bad item is counted."""


class XposeError(Exception):
    """A fault that the user can mend. The message says how."""


class SetupError(XposeError):
    """A setting, model, key, engine or cluster is not fit for the job."""


class BusyError(SetupError):
    """Another process is writing to the workspace. Nothing is wrong, and the same call can be made again later."""


class StorageError(SetupError, OSError):
    """A store has gone away or refuses the keys, or a disk is full or failing. It is never one item's fault."""


class InputError(XposeError):
    """A file cannot be read as asked. The message names the file, the row and the cause."""


class ItemError(Exception):
    """One post, page or image cannot be processed; the others are unharmed."""

    def __init__(self, reason: str, detail: str = "", retryable: bool = False) -> None:
        super().__init__(reason, detail, retryable)
        self.reason = reason
        self.detail = detail
        self.retryable = retryable

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason
