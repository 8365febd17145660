"""`vitlt COMMAND`, and `python -m vitlt.main`, which trains unless it is given another command."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from vitlt.cli import parse
from vitlt.errors import Interrupted, UserError

log = logging.getLogger("vitlt")


def main(argv: Sequence[str] | None = None) -> int:
    _set_up_messages()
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
    except OSError as error:
        log.error("error: %s. Nothing finished is lost: fix that, and run the command again.", error)
        return 1


class _CurrentStderr(logging.Handler):
    """Looks the stream up for each message, since a progress bar redirects it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def _set_up_messages() -> None:
    log.handlers, log.propagate = [_CurrentStderr()], False
    log.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # orbax narrates every save and restore
    warnings.filterwarnings("ignore", module="PIL")  # what matters about an image is reported by name
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or tensorflow-datasets may probe a cloud metadata server


if __name__ == "__main__":
    sys.exit(main())
