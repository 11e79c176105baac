"""For each request on standard input, forks a job that signals itself at a given file operation.

Answers with the child's exit code and the number of records it had checkpointed. A child that
stops itself is first answered with its process id.
"""

import mmap
import os
import signal
import sys
import traceback
from itertools import count

from tests.durability.jobs import Job, edit_job

NUMBERS = range(30)


def run(path, mode, fatal_operation, signal_name, num_durable):
    job, operations = Job(mode, NUMBERS), count()

    def arm(name):
        real = getattr(os, name)

        def operation(*arguments):
            num_durable[0] = job.num_durable
            if next(operations) == int(fatal_operation):
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                signal.raise_signal(getattr(signal, signal_name))
            return real(*arguments)

        setattr(os, name, operation)

    os.fsync = lambda descriptor: None  # what a killed process wrote stays either way
    for name in ("write", "fsync", "replace", "unlink", "mkdir", "ftruncate"):
        arm(name)
    edit_job(path) if mode == "edit" else job.run(path)


def serve():
    for request in sys.stdin:
        num_durable = mmap.mmap(-1, 1)
        if not (pid := os.fork()):
            try:
                run(*request.rstrip("\n").split("\t"), num_durable)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
            print(pid, flush=True)
        print(os.waitstatus_to_exitcode(status), num_durable[0], flush=True)


if __name__ == "__main__":
    serve()
