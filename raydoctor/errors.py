"""The exception that raydoctor raises for its users."""


class RaydoctorError(Exception):
    """Wrong usage, unreadable input or nothing to collect. The message names the cause and the next step."""


class WriteError(RaydoctorError):
    """A bundle cannot be written to the chosen place. Writing it elsewhere may succeed."""
