"""Where the segmenter's weights come from: the user's folder, or the model hub, once."""

import logging
import socket
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from recon.errors import InputError

log = logging.getLogger(__name__)
MODEL, REVISION, MEGABYTES = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", 156
FILES = ("config.json", "model.safetensors")
_PATIENCE, _LONGEST_WAIT = 5, 3600  # seconds


def weights_folder(named: str | None) -> Path | None:
    """None where they would have to be fetched, and cannot be."""
    if named is None:
        return _cached() or _fetched()
    folder = Path(named).expanduser()
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(
            f"dataset.segmenter_folder is {folder}, which has no {' and no '.join(missing)}. "
            f"Put {' and '.join(FILES)} of {MODEL} there, or leave the setting out to have them fetched."
        )
    return folder


def _cached() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(MODEL, name, revision=REVISION) for name in FILES]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def _fetched() -> Path | None:
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Years, which is how people say "never", overflow a socket's timeout.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        if constants.HF_HUB_OFFLINE:
            raise ConnectionError("HF_HUB_OFFLINE is set")
        _knock(constants.ENDPOINT)
        log.info("Fetching the segmenter %s (%d MB) into %s, once.", MODEL, MEGABYTES, constants.HF_HUB_CACHE)
        for name in FILES:
            hf_hub_download(MODEL, name, revision=REVISION, token=False)
    except Exception as error:  # the client's transports share no narrower base
        log.warning(
            "The segmenter %s (%d MB) cannot be fetched: %s. Train again when online, or name a copy of it in "
            "dataset.segmenter_folder.",
            MODEL,
            MEGABYTES,
            (str(error) or type(error).__name__).splitlines()[0].rstrip("."),
        )
        return None
    return _cached()


def _knock(endpoint: str) -> None:
    """Fails at once where there is no network, which the hub's client would go on trying."""
    address = urlsplit(endpoint)
    if not getproxies().keys() & {address.scheme, "all"}:
        port = address.port or (443 if address.scheme == "https" else 80)
        socket.create_connection((address.hostname, port), _PATIENCE).close()
