import sys

from rlx.cli.main import main

sys.exit(main())
