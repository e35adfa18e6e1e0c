"""List or download the public data sets, as prepared files that need no network afterwards."""

import argparse
import sys
from pathlib import Path

from sc_wasserstein import datasets


def main(arguments: list[str] | None = None) -> None:
    studies = datasets.available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="list", choices=["list", "all", *studies.index])
    parser.add_argument("--folder", type=Path, help="where to save them (default: the user's cache)")
    options = parser.parse_args(arguments)

    if options.name == "list":
        for name, summary, credit in studies.itertuples():
            print(f"{name}: {summary}\n    {credit}")
        return
    for name in studies.index if options.name == "all" else [options.name]:
        try:
            file = datasets.fetch(name, folder=options.folder)
        except OSError as error:
            sys.exit(str(error))
        print(f"Saved {file}")
    print(f"To load from there, set SC_WASSERSTEIN_DATA={file.parent.resolve()}")


if __name__ == "__main__":
    main()
