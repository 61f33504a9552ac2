"""The one error that is meant for users."""


class PestoError(ValueError):
    """Bad input or a bad setting. The message names the cause, and the command line prints it without a traceback."""
