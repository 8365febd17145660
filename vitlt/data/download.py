"""Fetches a file that the user's command needs."""

import logging
from pathlib import Path

from vitlt.errors import UserError

log = logging.getLogger(__name__)


def download(url: str, path: Path, sha256: str) -> Path:
    """`path` appears only once the file is whole and has the right checksum."""
    import pooch  # slow to import, and rarely needed

    log.info("Downloading %s to %s", url, path.parent)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, progressbar=True)
    except ValueError:
        raise UserError(f"The download from {url} has the wrong checksum and was discarded. Try again.") from None
    except OSError as error:
        raise UserError(
            f"{path.name} is not in {path.parent}, and downloading it failed ({type(error).__name__}). "
            f"Fetch {url} into that folder, or point --data_dir at a copy."
        ) from None
    return path
