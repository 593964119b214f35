"""ray job submit --working-dir . -- python -m jobs.sweep CONFIG --out DIR"""

import sys

from nsray.cli.app import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
