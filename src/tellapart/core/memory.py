"""Refusing at the start what would end with the machine out of memory."""

from tellapart.core.errors import TellapartError


def check_fits(size: float, what: str, advice: str) -> None:
    """Raise unless ``size`` bytes fit in this machine's memory."""
    if size > 1e8:  # Anything smaller fits, and should not pay for the import.
        import psutil

        if size > (total := psutil.virtual_memory().total):
            raise TellapartError(
                f"{what} would need {size / 1e9:,.1f} GB of memory, and this machine has "
                f"{total / 1e9:,.1f} GB. {advice}"
            )


def check_is_free(size: float, what: str) -> None:
    """Raise unless ``size`` bytes are free now. The system would kill a process that ran out."""
    import psutil

    if size > (free := psutil.virtual_memory().available):
        raise TellapartError(
            f"There is not enough memory: {what} takes {size / 1e9:g} GB, and {free / 1e9:.1f} GB "
            "are free."
        )
