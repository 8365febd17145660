"""`vitlt COMMAND`, and `python -m vitlt.main`, which trains unless it is given another command."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from vitlt.cli import parse
from vitlt.errors import Interrupted, UserError
from vitlt.system.host import restart_with_huge_pages
from vitlt.system.progress import show_messages

log = logging.getLogger("vitlt")


def main(argv: Sequence[str] | None = None) -> int:
    show_messages()
    # Whatever the locale, tables have ρ and ±, and a CSV of predictions has the user's file names.
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's output is not, and takes any text
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        return arguments.command(arguments) or 0
    except UserError as error:
        log.error("error: %s", error)
        return 1
    except Interrupted as stop:
        log.warning("Stopped and saved. Run the same command to go on.")
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        log.warning("Stopped.")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `vitlt predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError:
        log.error("error: out of memory. Nothing finished is lost: free some, and run the command again.")
        return 1
    except OSError as error:
        log.error("error: %s. Nothing finished is lost: fix that, and run the command again.", error)
        return 1


def program() -> None:
    # Only when the process is this command. Under a notebook's `%run`, the restart would be the kernel's.
    typed = sys.orig_argv[-len(sys.argv) :]
    if os.path.basename(typed[0]) in ("vitlt", "vitlt.main"):
        restart_with_huge_pages()
    sys.exit(main())


if __name__ == "__main__":
    program()
