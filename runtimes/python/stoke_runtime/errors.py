"""Formats errors for the function's author.

Messages use the author's file names, not the paths at which Stoke unpacked the code.
"""

from __future__ import annotations

import os
import sys
import traceback

from .loader import Code, EntryPointError

# Maps a module's import name to its name on PyPI, for common modules where the two differ.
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

_MANIFESTS = ("requirements.txt", "pyproject.toml", "Pipfile")

_READ_ONLY_MESSAGES = ("Read-only file system", "unable to open database file", "readonly database")
_READ_ONLY_ADVICE = (
    "; a function's directory is read-only: write temporary files in "
    "tempfile.gettempdir(), and keep lasting data in a database"
)


def _restore_file_names(text: str, code: Code) -> str:
    text = text.replace(code.path + os.sep, "").replace(code.path, code.filename)
    if code.root != ".":
        text = text.replace(os.path.normpath(f"{code.path}/{code.root}") + "/", code.root + "/")
    return text


def _is_read_only_error(error: BaseException) -> bool:
    """Reports whether an error was caused by writing to the function's read-only directory."""
    # In a sandbox without Linux namespaces, such a write fails with a PermissionError.
    if isinstance(error, PermissionError):
        return isinstance(error.filename, str) and not os.path.isabs(error.filename)
    return any(message in str(error) for message in _READ_ONLY_MESSAGES)


def _suggest_fix(error: BaseException) -> str:
    """Returns advice to append to the message of a common error, or "" for any other error."""
    if _is_read_only_error(error):
        return _READ_ONLY_ADVICE
    if isinstance(error, (SyntaxError, ValueError)) and "contain null bytes" in str(error):
        return "; a file seems to be UTF-16: save it as UTF-8"
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ""
    if "." in error.name:
        return ""  # the package is installed, and only a submodule is missing
    name = _DISTRIBUTIONS.get(error.name, error.name)
    manifests = [each for each in _MANIFESTS if os.path.exists(each)]
    manifest = manifests[0] if manifests else "requirements.txt"
    return f'; add "{name}" to {manifest}, and deploy the directory'


def format_traceback(error: BaseException, code: Code) -> str:
    """Returns an error's traceback, without the runtime's frames at its start."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(code.path):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return _restore_file_names(text, code) + _suggest_fix(error)


def log_traceback(error: BaseException, code: Code) -> str:
    """Logs and returns an error's traceback."""
    text = format_traceback(error, code)
    sys.stderr.write(text + "\n")
    return text


def _is_installed(path: str, code: Code) -> bool:
    """Reports whether pip installed a file, either in the build or beside the code."""
    if "/site-packages/" in path:
        return True
    import pathlib  # it is slow to import, and only a failed load needs it

    line_start = "\n" + os.path.relpath(path, code.path) + ","
    records = pathlib.Path(code.path).glob("*.dist-info/RECORD")
    return any(line_start in "\n" + record.read_text(errors="replace") for record in records)


def report_load_failure(error: BaseException, code: Code) -> str:
    """Logs the error from a failed load, and returns a summary in the form FILE:LINE: MESSAGE."""
    if isinstance(error, EntryPointError):
        return str(error)
    log_traceback(error, code)

    location = ""
    message = str(error)
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename.startswith(code.path) and not _is_installed(frame.filename, code):
            location = f"{frame.filename}:{frame.lineno}: "
    if isinstance(error, SyntaxError):
        message = error.msg
        if error.filename and error.filename.startswith(code.path):
            location = f"{error.filename}:{error.lineno}: "
    summary = _restore_file_names(f"{location}{type(error).__name__}: {message}", code)
    return summary + _suggest_fix(error)
