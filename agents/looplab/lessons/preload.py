"""What the process that `Forked` forks from has imported. Nothing else imports this."""

import gc
import importlib
import os

LIBRARIES = (
    *("anthropic", "httpcore2", "jsonschema", "mcp", "dotenv"),
    *("ipykernel.kernelapp", "ipykernel.debugger", "matplotlib.figure", "matplotlib.backends.backend_svg"),
)

os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # Or the kernel's debugger prints a warning as it loads.
for name in LIBRARIES:
    importlib.import_module(name)
gc.freeze()  # In a fork, a collection would touch, and so copy, all the memory that they hold.
