"""The error that blames the input. Any other ``ValueError`` may be a fault of ours."""


class InputError(ValueError):
    """A file, setting or model that we refuse. The message names it, the cause and a remedy."""
