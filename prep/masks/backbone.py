"""Getting the file of the frozen backbone, from the model hub or a local copy."""

import hashlib
import os
from pathlib import Path

from prep.errors import PrepError

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FILE = "model.safetensors"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
VARIABLE = "PREP_BACKBONE"


def _locate() -> Path:
    if chosen := os.environ.get(VARIABLE):
        path = Path(chosen) / FILE if Path(chosen).is_dir() else Path(chosen)
        if not path.is_file():
            raise PrepError(f"{VARIABLE} leads to {path}, which is not a file. Point it at {FILE} of {REPOSITORY}.")
        return path
    import huggingface_hub

    try:
        # Given a commit, the client answers from its cache without a request.
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
        raise PrepError(
            f"The backbone {REPOSITORY} is not in the model cache, and could not be downloaded "
            f"({type(error).__name__}). To work offline, run `hf download {REPOSITORY} {FILE} --local-dir FOLDER` on "
            f"a machine that reaches the model hub, copy the folder here, and set {VARIABLE}=FOLDER."
        ) from error


def fetch_backbone() -> bytes:
    """Read the backbone's file, downloading it if need be, and check that it is the one that heads are fitted on."""
    path = _locate()
    try:
        data = path.read_bytes()
    except OSError as error:
        raise PrepError(f"Cannot read the backbone {path}: {error.strerror}. Check its permissions.") from error
    if hashlib.sha256(data).hexdigest() != SHA256:
        raise PrepError(
            f"{path} is damaged, or is not {FILE} of {REPOSITORY}: its SHA-256 should be {SHA256}. "
            f"Fetch it again with `hf download {REPOSITORY} {FILE} --revision {REVISION} --force-download`."
        )
    return data
