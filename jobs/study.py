"""ray job submit --working-dir . -- python -m jobs.study CONFIG --out DIR"""

import sys

from nsray.cli.app import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
