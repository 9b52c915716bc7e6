"""The other programs that the script starts: which may have a graph, and how a Python among them is reached."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
from typing import Any, MutableMapping

from ..system.paths import in_users_terms, is_within

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
JOB_VARIABLE = "EXPORTABLE_JOB"
PYTHON = re.compile(r"(python[\d.]*|torchrun|accelerate)(\.exe)?")

_SHELL = re.compile(r"(ba|da|z)?sh|cmd(\.exe)?")
_THROUGH_CMD = re.compile(r'(?:[^"]*\\)?cmd(?:\.exe)? /c "(.*)"', re.IGNORECASE | re.DOTALL)
_ONLY_READS = re.compile(
    r"(\w+sum|stat|file|wc|head|nvidia-smi|nvcc --version|uname|lscpu|nproc|hostname|which|ls|du|cat|echo|test|dir"
    r"|git (rev-parse|describe|log|show|diff|branch --show-current))( .*)?"
)
_CHANGES_OPERANDS = re.compile(r"mv|rm|mkdir|touch|move|del")
_FILE_TOOL = re.compile(
    r".*onnx.*|polygraphy.*|optimum-cli.*|cp|mv|ln|rm|ls|du|cat|echo|test|chmod|copy|move|del|dir|uv|conda"
    r"|\w+sum|stat|file|wc|head|tar|g?zip|mkdir|touch|pythonpath=.*"
)


def commands(given: Any, windows: bool = os.name == "nt") -> list[list[str]]:
    """The simple commands in a shell's line or a list of arguments, each without its variables.

    A new `PYTHONPATH` stays, as if it were the program: the Python behind it is out of reach.
    """
    if isinstance(given, (str, bytes, os.PathLike)):
        lexer = _lexer(re.sub(r"\d?>&\d", "", os.fsdecode(given)).replace("&>", ">"), windows)
        found: list[list[str]] = [[]]
        try:
            for word in lexer:
                if word.strip(";&|()"):
                    found[-1].append(word)
                else:
                    found.append([])
        except ValueError:  # an open quote, which the shell will report
            return []
        return [command for words in found for command in commands(words, windows)]
    words = [os.fsdecode(word) for word in given]
    while words and re.fullmatch(r"(?!PYTHONPATH=)\w+=.*|env|nice|time|exec", words[0]):
        del words[0]
    if len(words) > 2 and _SHELL.fullmatch(os.path.basename(words[0])) and re.fullmatch(r"[-/]\w*c", words[1]):
        return commands(" ".join(words[2:]), windows)
    return [words] if words else []


def _lexer(line: str, windows: bool) -> shlex.shlex:
    """Splits a command line into words.

    On Windows only double quotes are special, and `shell=True` puts a pair around a line that has its own.
    """
    if windows and (wrapped := _THROUGH_CMD.fullmatch(line)):
        line = wrapped[1]
    lexer = shlex.shlex(line.replace("\n", ";"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    if windows:
        lexer.quotes, lexer.escape, lexer.commenters = '"', "", ""
    return lexer


def works_on_files(program: str, directory: str) -> bool:
    """Whether it is Python, a shell script, a tool for graphs or files, or one of the project's own."""
    name = _name(program)
    is_own = bool(os.path.dirname(program)) and is_within(in_users_terms(os.path.abspath(program)), directory)
    return is_own or any(pattern.fullmatch(name) for pattern in (PYTHON, _SHELL, _FILE_TOOL))


def files_written(words: list[str]) -> list[str]:
    """The files and patterns that a command is known to change: its redirections, and a file tool's operands."""
    line, name = "\0".join(words), _name(words[0])
    redirected = re.findall(r">+\0?([^\0>]+)", line)
    operands = [word for word in re.sub(r"\d?>+\0?[^\0]*", "", line).split("\0")[1:] if word and word[0] != "-"]
    if name in ("cp", "copy"):
        folders = [os.path.join(operands[-1], os.path.basename(source)) for source in operands[:-1]]
        return [*redirected, *operands[-1:], *folders]
    return [*redirected, *operands] if _CHANGES_OPERANDS.fullmatch(name) else redirected


def writes_only_where_told(words: list[str]) -> bool:
    """Whether `files_written` has all that a command changes. A Python is watched from inside."""
    name = _name(words[0])
    if PYTHON.fullmatch(name) or _is_python_script(words[0]):
        return not {"-I", "-E", "-S"} & set(words)  # these shut out the watch
    if any(re.search(r"[$`%{]|^-[a-z]*[tT]$|^--(target|output)", word) for word in words):
        return False  # it may stand for any path
    is_recursive = any(re.fullmatch(r"-\w*[rRa]\w*", word) for word in words) and name != "rm"
    is_file_tool = name in ("cp", "copy") or _CHANGES_OPERANDS.fullmatch(name)
    return bool((is_file_tool and not is_recursive) or _ONLY_READS.fullmatch(" ".join([name, *words[1:]])))


def _is_python_script(program: str) -> bool:
    """Whether a program is a Python script, such as the command that a package installs."""
    with contextlib.suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        return bool(re.fullmatch(rb"#!.*python[\d.]*\s*", file.readline(200)))
    return False


def _name(program: str) -> str:
    name = program if program.startswith("PYTHONPATH=") else os.path.basename(program)
    return re.sub(r"\.exe$", "", name.lower())


def reach_children(environment: MutableMapping[str, str], job_folder: str) -> None:
    """A Python that starts with these variables imports the `sitecustomize` that makes it part of the job."""
    folders = [folder for folder in str(environment.get("PYTHONPATH", "")).split(os.pathsep) if folder]
    environment["PYTHONPATH"] = os.pathsep.join([STARTUP, *(folder for folder in folders if folder != STARTUP)])
    environment[JOB_VARIABLE] = job_folder
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
