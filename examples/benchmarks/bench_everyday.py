"""The quick models on everyday tasks, beside the plainest baselines.

    python examples/benchmarks/bench_everyday.py --data DATA [PART ...]

The tasks are in everyday_tasks.py. Each is tested on the last 30% of its times or groups. The part
`validation` splits the rest in the same way, and is the one to choose defaults on.
"""

import numpy as np
from everyday_tasks import TASKS, Task
from harness import run, table, timed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sktime_ext import HiPPOClassifier, HiPPORegressor


def split(task):
    is_late = task.key > np.quantile(np.unique(task.key), 0.7)
    return [Task(*(a[rows] for a in task[:3]), task.has_groups) for rows in (~is_late, is_late)]


def samples(X):
    return X.reshape(len(X), -1)


def summaries(X):
    """Return each channel's mean, deviation, extremes, ends, trend and count, or NaN."""
    X, time = np.ma.masked_invalid(X), np.linspace(-1, 1, X.shape[2])
    is_read = ~np.ma.getmaskarray(X)
    places = is_read.argmax(axis=2), X.shape[2] - 1 - is_read[..., ::-1].argmax(axis=2)
    ends = [np.take_along_axis(X, place[..., None], 2)[..., 0] for place in places]
    trend = ((X - X.mean(axis=2, keepdims=True)) * time).mean(axis=2)
    columns = [X.mean(2), X.std(2), X.min(2), X.max(2), *ends, trend, is_read.sum(axis=2)]
    return np.ma.hstack(columns).astype(float).filled(np.nan)


def baselines(numbers):
    """Return a tuned linear model on the samples, and boosting on the summaries."""
    penalties = {"C": np.logspace(-4, 2, 7)}
    logistic = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="neg_log_loss")
    linear = RidgeCV(np.logspace(-3, 5, 17)) if numbers else logistic
    boosting = HistGradientBoostingRegressor if numbers else HistGradientBoostingClassifier
    imputer = SimpleImputer(keep_empty_features=True)
    return (
        make_pipeline(FunctionTransformer(samples), imputer, StandardScaler(), linear),
        make_pipeline(FunctionTransformer(summaries), imputer, boosting(random_state=0)),
    )


def error(model, task):
    """Return the RMSE, or the log loss."""
    if task.y.dtype.kind == "f":
        return root_mean_squared_error(task.y, model.predict(task.X))
    return log_loss(task.y, model.predict_proba(task.X), labels=model.classes_)


def measure(train, test, kinds):
    numbers = train.y.dtype.kind == "f"
    model = kinds[numbers](random_state=0, verbose=False)
    groups = train.key if train.has_groups else None
    _, seconds = timed(lambda: model.fit(train.X, train.y, groups=groups))
    peers = [error(peer.fit(train.X, train.y), test) for peer in baselines(numbers)]
    ours = error(model, test)
    return len(train.y), seconds, ours, *peers, ours / min(peers)


def report(splits, kinds=(HiPPOClassifier, HiPPORegressor)):
    rows = [(name, *measure(*parts, kinds)) for name, parts in splits]
    table(("task", "cases", "fit, s", "ours", "linear", "boosting", "ours / better"), rows)
    ratios = [row[-1] for row in rows]
    print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.3f}, worst {max(ratios):.3f}")


def validation(data):
    report((name, split(split(make(data))[0])) for name, make in TASKS.items())


def quick(data):
    report((name, split(make(data))) for name, make in TASKS.items())


def conformer(data):
    from sktime_ext import ConformerClassifier, ConformerRegressor

    splits = ((name, split(make(data))) for name, make in TASKS.items())
    report(splits, (ConformerClassifier, ConformerRegressor))


if __name__ == "__main__":
    run(__doc__, validation, quick, conformer)
