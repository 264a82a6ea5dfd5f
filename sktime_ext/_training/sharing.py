"""Training on a machine whose cores are shared with other processes.

OpenMP's threads spin while they wait for each other. That is quickest on free cores. On busy ones
a thread spins away its turn while the one it waits for is not running, and a step of small
operations takes up to 70 times as long. OpenMP sleeps instead once it has more threads than cores,
so an idle second team of threads switches it over. Unlike fewer threads, that changes no result.
"""

import threading
import time
from typing import Any, Self

import torch
from skorch.callbacks import Callback

from .net import Net

_LEAST_RUNNING = 0.75  # of the time; a free core gives 1, and one that another process shares 0.5
_WATCH_SECONDS = 0.2  # many turns of the scheduler, so that one hiccup does not count
_SLEEP_SECONDS = 30.0  # then spinning is tried again, as sleeping takes twice as long on free cores


class ShareCores(Callback):
    """Makes torch's threads sleep between operations while the training thread is kept waiting.

    Use it as a context, which ends the idle threads.
    """

    def __enter__(self) -> Self:
        self._wake, self._idle = threading.Event(), threading.Thread()
        self._elapsed = self._running = 0.0
        return self

    def __exit__(self, *error: Any) -> None:
        self._wake.set()
        if self._idle.is_alive():
            self._idle.join()

    def on_batch_begin(self, net: Net, **kwargs: Any) -> None:
        self._start = time.perf_counter(), time.thread_time()

    def on_batch_end(self, net: Net, **kwargs: Any) -> None:
        if net.device.type != "cpu" or torch.get_num_threads() == 1 or self._idle.is_alive():
            return
        self._elapsed += time.perf_counter() - self._start[0]
        self._running += time.thread_time() - self._start[1]
        if self._elapsed > _WATCH_SECONDS:
            if self._running < _LEAST_RUNNING * self._elapsed:
                self._idle = threading.Thread(target=self._hold_idle_team)
                self._idle.start()
            self._elapsed = self._running = 0.0

    def _hold_idle_team(self) -> None:
        torch.ones(2**18, device="cpu")  # large enough to be filled in parallel
        self._wake.wait(_SLEEP_SECONDS)

    def __reduce__(self) -> Any:
        return Callback, ()  # a net that a callback pickles goes without the threads
