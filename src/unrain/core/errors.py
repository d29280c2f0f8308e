"""unrain's exception types. Each message is one line that names the cause."""


class UnrainError(Exception):
    """The base class of unrain's exceptions."""


class InputError(UnrainError):
    """An input is missing, unreadable, not media, or exceeds a documented limit."""


class DamagedInputError(InputError):
    """Part of a recording could not be read. The rest was derained and saved."""


class OutputError(UnrainError):
    """A result cannot be written, or would replace a protected file."""


class OutputExistsError(OutputError):
    """The output path exists, and overwriting was not requested."""


class ModelError(UnrainError):
    """A model cannot be found, read or run on the chosen device."""


class UsageError(UnrainError, ValueError):
    """An option, argument or recipe is invalid."""
