"""Time at ten times the rows, and the memory that is taken beyond the input's."""

import numpy as np

import glmstats as gs
from benchmarks import data
from benchmarks.timing import best_time, extra_memory


def jobs(frame):
    """Each job's input size in bytes, and its call."""
    numbers = frame.drop(columns=["f0", "f1"])
    (x, y), whole = data.arrays(numbers), frame.memory_usage().sum()
    single, by_column = np.float32(x), np.asfortranarray(x)
    grades = y + 2 * (np.arange(len(y)) % 2)
    narrow = numbers.iloc[:, -11:]
    fit = gs.logit("y ~ .", narrow)
    return {
        "Arrays, 50 columns": (x.nbytes, lambda: gs.glm_arrays(x, y, family="binomial").bse),
        "Column-major": (x.nbytes, lambda: gs.glm_arrays(by_column, y, family="binomial").bse),
        "float32": (single.nbytes, lambda: gs.glm_arrays(single, y, family="binomial").bse),
        "Formula with two factors": (whole, lambda: gs.logit("y ~ .", frame).bse),
        "Formula, 10 columns": (narrow.memory_usage().sum(), lambda: gs.logit("y ~ .", narrow).bse),
        "Multinomial, 4 classes": (x.nbytes, lambda: gs.multinomial(x, grades).bse),
        "Lasso": (x.nbytes, lambda: gs.glm_arrays(x, y, family="binomial", alpha=0.001)),
        "Audit, 10 columns": (narrow.memory_usage().sum(), lambda: gs.audit(fit)),
    }


def table(rng, scale):
    frame = data.binary(rng, rows := int(1e6 * scale), 50, (4, 20))
    yield (
        f"| Job | Time at {rows:,} rows, over that at a tenth | Input, MB | Extra memory, MB |\n"
        f"|---|--:|--:|--:|"
    )
    small = jobs(frame.iloc[: rows // 10].copy())
    for name, (size, call) in jobs(frame).items():
        growth = best_time(call, 1)[0] / best_time(small[name][1], 1)[0]
        yield f"| {name} | {growth:.1f} | {size / 1e6:.0f} | {extra_memory(call) / 1e6:.0f} |"
