"""A progress bar on standard error."""

import contextlib
from collections.abc import Callable, Iterator

from .errors import import_extra

QUIET_SECONDS = 0.5  # Work that ends sooner than this shows no bar.


@contextlib.contextmanager
def progress_bar(
    is_shown: bool, unit: str = "rows", total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Gives a function that advances the bar by a number of units."""
    if not is_shown:
        yield lambda count: None
        return
    tqdm = import_extra("tqdm", "files").tqdm
    with tqdm(
        total=total, unit=f" {unit}", unit_scale=not total, leave=False, delay=QUIET_SECONDS
    ) as bar:
        yield bar.update
