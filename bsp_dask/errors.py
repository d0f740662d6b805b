"""The errors that a user can fix. Each says what is wrong, where, and what to do."""


class Error(Exception):
    """Base of every error that a user can fix."""


class ProgramError(Error):
    """A program misused the API."""


class MessageOverflow(ProgramError):
    """The combined messages to a vertex do not fit their type."""

    vertex: object = None
    """That vertex's id."""


class NotConverged(Error):
    """A run reached its limit of supersteps before it halted."""


class SnapshotError(Error):
    """A checkpoint folder cannot be used for this run."""


class ClusterError(Error):
    """The cluster has no workers, or keeps losing them."""
