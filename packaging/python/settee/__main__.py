"""`python -m settee`, for where the folder of scripts is not on the path."""

import os
import subprocess
import sys

from ._command import binary

command = [str(binary()), *sys.argv[1:]]
if sys.platform == "win32":
    # There, exec would return to the shell while the command still ran.
    sys.exit(subprocess.call(command))
os.execv(command[0], command)
