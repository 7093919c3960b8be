"""From an exception to an exit status and a message."""

from recon.errors import InputError, ReconstructionError

FAILURES = (InputError, ReconstructionError, OSError, MemoryError)  # the ones that are no fault of the program


def explain(error: BaseException) -> tuple[int, str]:
    match error:
        case InputError():
            return 2, str(error)
        case KeyboardInterrupt() | ReconstructionError():
            return 1, str(error) or "Stopped."
        case MemoryError():
            return 1, "Out of memory. Lower --mesh_resolution, dataset.total_megapixels or train.batch_size."
        case OSError():
            return 1, f"{error}. Check that the disk has room, and that the folder may be written to."
    return 1, f"{type(error).__name__}: {error}"
