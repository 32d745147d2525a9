"""Errors whose message is written for the user: it names the input, the cause and the way out."""


class TellapartError(ValueError):
    """Unusable input or wrong usage. The command prints the message and exits with 2."""


class ImageError(TellapartError):
    """One image cannot be read. A run lists it and goes on."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}"

    def detached(self) -> "ImageError":
        """Return a copy to keep as a result: a traceback would keep the file's bytes alive."""
        return ImageError(self.name, self.reason)


class WeightsUnavailableError(TellapartError):
    """A backbone's weights are neither on this machine nor downloadable."""


class ModelFileError(TellapartError):
    """A model file is damaged, foreign or from a newer release."""


class TooFewError(TellapartError):
    """A promise takes more independent images than there are."""

    def __init__(self, needed: int, given: int, promise: str = "that", which: str = "") -> None:
        super().__init__(needed, given, promise, which)
        self.needed, self.given = needed, given

    def __str__(self) -> str:
        needed, given, promise, which = self.args
        what = f"held-out images or groups {which}".strip()
        return f"To promise {promise} takes at least {needed:,} {what}, and there are {given:,}."
