"""The warnings that a run gives, kept for its summary and its report."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_ROOT = re.compile(r"(?<![\w.:/\\~])(?:[A-Za-z]:)?[/\\]")


def without_folders(text: str) -> str:
    """Absolute paths become names. A folder's name may hold spaces, so the file system says where it ends."""
    start = 0
    while root := _ROOT.search(text, start):
        ends = [found.end() for found in re.compile(r"[/\\]").finditer(text, root.end())]
        # Unlike Path.is_dir, this takes a name that is too long for no folder.
        end = max((end for end in ends if os.path.isdir(text[root.start() : end])), default=root.start())  # noqa: PTH112
        text, start = text[: root.start()] + text[end:], root.start() + 1
    return text


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.heard: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.heard.append(without_folders(record.getMessage()))
        # Python shows a warning by itself only where it finds no handler at all.
        is_alone = logging.getLogger("recon").handlers == [self] and not logging.getLogger().handlers
        if is_alone and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def hearing() -> Iterator[list[str]]:
    """A list that grows by each of recon's warnings."""
    logger, keeper = logging.getLogger("recon"), _Keeper()
    logger.addHandler(keeper)
    try:
        yield keeper.heard
    finally:
        logger.removeHandler(keeper)
