"""Words errors for the function's author: with their file names, not ours."""

from __future__ import annotations

import os
import sys
import traceback

from .loader import Code, EntryError
from .package import installed

# Modules whose distribution goes by another name.
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "jwt": "pyjwt",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}

_READ_ONLY_SIGNS = ("Read-only file system", "unable to open database file", "readonly database")
_WHERE_TO_WRITE = (
    "; a function's directory is read-only: write temporary files in "
    "tempfile.gettempdir(), and keep lasting data in a database"
)


def _with_own_names(text: str, code: Code) -> str:
    return text.replace(code.path + os.sep, "").replace(code.path, code.filename)


def _wrote_to_code(error: BaseException) -> bool:
    if isinstance(error, PermissionError):  # which is how it fails without namespaces
        return isinstance(error.filename, str) and not os.path.isabs(error.filename)
    return any(sign in str(error) for sign in _READ_ONLY_SIGNS)


def _advice(error: BaseException) -> str:
    if _wrote_to_code(error):
        return _WHERE_TO_WRITE
    if isinstance(error, (SyntaxError, ValueError)) and "contain null bytes" in str(error):
        return "; a file seems to be UTF-16: save it as UTF-8"
    if not isinstance(error, ModuleNotFoundError) or not error.name or "." in error.name:
        return ""  # with a dot, the package is there and only a part of it is not
    name = _DISTRIBUTIONS.get(error.name, error.name)
    manifests = [each for each in ("requirements.txt", "pyproject.toml") if os.path.exists(each)]
    return f'; add "{name}" to {(manifests or ["requirements.txt"])[0]}, and deploy the directory'


def log_trace(error: BaseException, code: Code) -> str:
    """Logs and returns a traceback that starts in the function's own code."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(code.path):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    text = _with_own_names(text, code) + _advice(error)
    sys.stderr.write(text + "\n")
    return text


def explain_load_failure(error: BaseException, code: Code) -> str:
    """Logs why a load failed, and returns it as FILE:LINE: MESSAGE."""
    if isinstance(error, EntryError):
        return str(error)
    log_trace(error, code)

    place, message = "", str(error)
    libraries = installed(code.path) if os.path.isdir(code.path) else set()
    for frame in traceback.extract_tb(error.__traceback__):
        top = frame.filename.removeprefix(code.path + os.sep).partition(os.sep)[0]
        if frame.filename.startswith(code.path) and top not in libraries:
            place = f"{frame.filename}:{frame.lineno}: "
    if isinstance(error, SyntaxError):
        message = error.msg
        if error.filename and error.filename.startswith(code.path):
            place = f"{error.filename}:{error.lineno}: "
    return _with_own_names(f"{place}{type(error).__name__}: {message}", code) + _advice(error)
