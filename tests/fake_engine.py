"""A GTP engine that passes, until its Nth game goes wrong: fake_engine.py N die|hang|illegal|babble|resign.

If a file named `mended` exists, it never does.
"""

import sys
import time
from pathlib import Path

games, fault = int(sys.argv[1]), sys.argv[2]
for line in sys.stdin:
    games -= line.startswith("clear_board")
    answer = "pass" if line.startswith("genmove") else ""
    if answer and games <= 0 and not Path("mended").exists():
        if fault == "die":
            sys.exit()
        time.sleep(60 * (fault == "hang"))
        answer = {"illegal": "C3", "resign": "resign"}.get(fault)
    print("Segmentation fault" if answer is None else f"= {answer}\r\n\r", flush=True)
