"""The errors that a user can act on."""


class InputError(Exception):
    """Bad input or settings. The message names the file, the cause and the remedy; the command exits 2."""
