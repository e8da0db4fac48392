"""The entry point: parses arguments, and converts exceptions to a message and an exit status."""

import argparse
import os
import shlex
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence

from fairlib.cli import apply, debias, improve, monitor, reproduce, stress, verify
from fairlib.errors import COMMAND_FLAGS, InputError, RunError

COMMANDS = (stress, improve, apply, debias, monitor, reproduce, verify)
BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command: 0 is done, 1 a threshold crossed or a failed verification, 2 bad input."""
    parser = argparse.ArgumentParser(
        prog="fairlib",
        description="Does a model that was made fair stay fair when the data change?",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        summary = (module.__doc__ or "").partition("\n")[0]
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run, flags=_get_flags(command))
    args = parser.parse_args(argv)
    args.typed = shlex.join([parser.prog, *(sys.argv[1:] if argv is None else argv)])
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.formatwarning = lambda message, *_, **__: f"fairlib: warning: {message}\n"
    # SIGTERM raises KeyboardInterrupt, so that cleanup handlers run.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with COMMAND_FLAGS.set(args.flags):
            return int(args.run(args))
    except (InputError, RunError) as error:
        print("fairlib:", *str(error).splitlines(), file=sys.stderr)
        return BAD_INPUT
    # An uncaught exception, or a user's module, could exit with 1: the status of a failed gate.
    except (Exception, SystemExit) as error:
        if os.environ.get("FAIRLIB_TRACEBACK"):
            traceback.print_exc()
        print(f"fairlib: {_describe_crash(error, args.flags)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("fairlib: interrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _get_flags(parser: argparse.ArgumentParser) -> dict[str, str]:
    actions = [action for action in parser._actions if action.option_strings]
    return {action.dest: action.option_strings[-1] for action in actions}


def _describe_crash(error: BaseException, flags: dict[str, str]) -> str:
    if isinstance(error, MemoryError):
        fewer_jobs = ", or fewer --jobs" if "jobs" in flags else ""
        return f"The run ran out of memory: use fewer rows or columns{fewer_jobs}."
    detail = " ".join(str(error).split())[:300].rstrip(".")
    if isinstance(error, OSError):
        return f"The run could not finish: {detail}."
    return (
        f"The run could not finish: {type(error).__name__}: {detail}. Set FAIRLIB_TRACEBACK=1 to "
        "see where."
    )
