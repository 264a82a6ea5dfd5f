"""A Dask client under which joblib's searches outlive a worker. Needs the ``dask`` extra."""

from typing import Any

from distributed import Client

__all__ = ["RecoveringClient"]


class RecoveringClient(Client):
    """A ``distributed.Client`` that can replace the data that joblib sends to a worker.

    joblib's Dask backend scatters X, y and the fold indices straight to the workers. They then
    exist nowhere else, and if one of those workers dies the search is cancelled. This client sends
    them as tasks, which the scheduler keeps and can run again. That costs the scheduler one copy
    of the data. It takes the arguments of ``distributed.Client``.
    """

    def scatter(self, data: Any, *args: Any, **options: Any) -> Any:
        """Do as ``Client.scatter`` does, but keep on the scheduler what joblib sends."""
        if args or options != {"asynchronous": True, "hash": False}:  # not joblib's call
            return super().scatter(data, *args, **options)

        async def send() -> Any:
            return self.submit(_identity, data, pure=False)

        return send()


def _identity(data: Any) -> Any:
    return data
