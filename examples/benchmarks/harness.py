"""What the benchmarks share: arguments, side-by-side timing, peak memory and tables."""

import argparse
import time
import tracemalloc
from pathlib import Path


def run(description, *parts):
    """Run the parts that the command line names, or all. Each takes the data folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of the data sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in arguments.parts or by_name:
        print(f"\n## {name}", flush=True)
        by_name[name](arguments.data)


def timed(function):
    """Return the result of one call and the seconds that it took."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def best_times(functions, repeats=5):
    """Return each function's least seconds over `repeats` calls, after a warm-up."""
    times = {}
    for name, function in functions.items():
        time.sleep(0.15)  # until the threads that BLAS or OpenMP left spinning are asleep
        function()
        times[name] = min(timed(function)[1] for _ in range(repeats))
    return times


def compare(title, functions, repeats=5):
    """Print the times of `functions`, each as a multiple of the first's, and return them."""
    times = best_times(functions, repeats)
    ours = next(iter(times.values()))
    rows = [(name, f"{s * 1e3:.3f}", f"{s / ours:.2f}") for name, s in times.items()]
    table((title, "ms", "time / ours"), rows)
    return times


def peak_megabytes(function):
    """Return the peak of what one call allocates in Python, numpy and numba, with its output."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def table(header, rows):
    """Print a Markdown table, a row at a time; floats get four significant digits."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
