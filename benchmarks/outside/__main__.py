"""The command is in a module of its own, since a worker process cannot import a package's `__main__`."""

from benchmarks.outside.command import main

if __name__ == "__main__":
    main()
