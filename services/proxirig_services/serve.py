"""`python -m proxirig_services.serve NAME DIR` is `proxirig serve`, less a fifth of a second of
imports. A rig starts a dozen of them at once."""

import gc
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # until the service is built: imports leave little to collect
    # structlog loads much of rich if it can find it, for tracebacks that services do not print.
    sys.modules["rich"] = None  # type: ignore[assignment]
    import_module("structlog")
    del sys.modules["rich"]

    from proxirig_services.setup.running import serve

    sys.exit(serve(sys.argv[1], Path(sys.argv[2]), None))
