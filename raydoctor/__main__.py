"""The entry point of the `raydoctor` command."""

import signal


def main() -> None:
    # Ctrl-C during the imports ends the process at once. Python's own handler would print a traceback.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from raydoctor.cli import app

    try:
        signal.signal(signal.SIGINT, handler)
        app.main()
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None


if __name__ == "__main__":
    main()
