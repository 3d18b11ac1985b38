"""The one exception that users see."""


class RaydoctorError(Exception):
    """Wrong usage, unreadable input or nothing to collect. The message names the cause and the next step."""
