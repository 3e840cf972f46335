"""TensorFlow's flower photos: 3,670 pictures of five species, CC BY 2.0, by the people in its LICENSE.txt."""

import os
import shutil
from pathlib import Path

import pooch
from filelock import FileLock

from ..common.errors import InputError

URL = "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"
SHA256 = "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c"


def flowers_folder(download: bool = False) -> Path:
    """Where the photos are, after fetching them if that is needed and allowed."""
    cache = Path(os.environ.get("MINICONTROLAR_DATA") or pooch.os_cache("minicontrolar")).expanduser()
    photos, unpacking = cache / "flower_photos", cache / "unpacking"
    if photos.is_dir():
        return photos
    if not download:
        raise InputError(
            f"The flower photos are not in {str(photos)!r}. Add --download to fetch them (218 MB), "
            "or give the path of your own copy in place of 'flowers'."
        )
    try:
        with FileLock(cache / "download.lock"):
            if not photos.is_dir():
                shutil.rmtree(unpacking, ignore_errors=True)  # what a stopped attempt left
                unpack = pooch.Untar(extract_dir=unpacking.name)  # it runs only if the checksum is right
                pooch.retrieve(URL, f"sha256:{SHA256}", "flower_photos.tgz", cache, unpack, progressbar=True)
                (unpacking / photos.name).rename(photos)  # only a whole copy ever has the real name
    except (OSError, ValueError) as error:
        raise InputError(f"Could not fetch {URL}: {error} Try again, or give the path of a copy.") from None
    return photos
