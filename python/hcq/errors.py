"""What hcq raises."""


class Error(Exception):
    """The base of all the others."""


class InvalidError(Error, ValueError):
    """A model, an input or an option was refused."""


class UnsupportedError(Error):
    """An operator or a feature is not supported."""


class CompilerError(Error):
    """A kernel compiler is missing, or failed."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class UnavailableError(Error):
    """The device could not be opened."""


class OutOfMemoryError(Error, MemoryError):
    """The device's memory is used up."""


class DeadlineError(Error, TimeoutError):
    """A wait ran out. The work may still finish."""


class DeviceError(Error):
    """The device has failed, and must be opened again."""


class NotFiniteError(Error, ArithmeticError):
    """A camera model gave an infinity or a NaN."""
