import sys

from rlx.cli.main import script

sys.exit(script())
