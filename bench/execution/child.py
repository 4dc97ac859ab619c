"""The process of one isolated fit: `python -m bench.execution.child DIRECTORY THREADS WORK_DESCRIPTOR`."""

import faulthandler
import pickle
import subprocess
import sys
from pathlib import Path

# Standard input ends when the parent dies, however it dies. A process of its own sees that even if this one hangs.
WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"


def main(directory: Path, thread_count: int, work_descriptor: int) -> None:
    """Run the pickled function in the file `work_descriptor`, and write its return value to `directory`."""
    subprocess.Popen([sys.executable, "-I", "-S", "-c", WATCHDOG])
    faulthandler.enable()
    from bench.core.files import write_atomically
    from bench.execution.process import RETURN_VALUE_FILE, run_in_process
    from bench.models.loading import ignore_local_bytecode
    from bench.plugins.redaction import start_redaction

    with open(work_descriptor, "rb") as work_file:
        work = pickle.load(work_file)
    start_redaction()
    with ignore_local_bytecode():
        write_atomically(directory / RETURN_VALUE_FILE, pickle.dumps(run_in_process(work, directory, thread_count)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
