"""Many classes, on Alpaydin and Kaynak's handwritten digits, as scikit-learn ships them."""

import time

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import glmstats as gs

RIDGE = {"alpha": 0.002, "l1_ratio": 0}


def digits(scale):
    """Half the rows to fit and half to test, on the leading principal components of the first half."""
    x, y = load_digits(return_X_y=True)
    train, test = np.array_split(
        np.random.default_rng(0).permutation(len(y))[: int(len(y) * max(scale, 0.4))], 2
    )
    x = x - x[train].mean(axis=0)
    x = x @ np.linalg.svd(x[train], full_matrices=False)[2][:20].T
    return (x[train], y[train]), (x[test], y[test])


def strategies(page, train, test):
    ways = {
        "Softmax": lambda: gs.multinomial(*train, **RIDGE),
        "One-vs-one": lambda: gs.multiclass(*train, "ovo", **RIDGE),
        "One-vs-rest": lambda: gs.multiclass(*train, "ovr", **RIDGE),
        "Output codes, binary": lambda: gs.multiclass(*train, "ecoc", codes="random", **RIDGE),
        "Output codes, ternary": lambda: gs.multiclass(*train, "ecoc", codes="random", ternary=True, **RIDGE),
    }
    (x, y), fits, rows = test, {}, {}
    for name, way in ways.items():
        way()
        start = time.perf_counter()
        fits[name] = fit = way()
        seconds = time.perf_counter() - start
        labels = fit.predict(x).idxmax(axis=1) if name == "Softmax" else fit.predict(x)
        rows[name] = (1 if name == "Softmax" else len(fit.fits), np.mean(labels == y), seconds)
    table = pd.DataFrame(rows.values(), list(rows), ["fits", "accuracy", "time, against softmax"])
    table.iloc[:, -1] = (table.iloc[:, -1] / table.iloc[0, -1]).round(1)
    best = table.accuracy.max()
    page.section("Accuracy and time").text(
        f"Accuracy runs from {table.accuracy.min():.1%} to {best:.1%} "
        f"({table.accuracy.idxmax().lower()}), with a "
        f"standard error of about {100 * (best * (1 - best) / len(y)) ** 0.5:.1f} points. Only softmax also "
        f"gives probabilities.",
        is_key=True,
    ).text(
        f"The data are Alpaydin and Kaynak's handwritten digits: {len(train[1]):,} to fit and "
        f"{len(y):,} to test, "
        f"as {x.shape[1]} principal components. Every fit has a ridge penalty of {RIDGE['alpha']}."
    ).table(table)
    return fits


def calibration(page, fits, test):
    x, y = test
    votes = fits["One-vs-one"].distances(x)
    votes = votes.max(axis=1).to_numpy()[:, None] - votes
    rest = np.column_stack([each.predict(x) for each in fits["One-vs-rest"].fits])
    outputs = {
        "Softmax": fits["Softmax"].predict(x).to_numpy(),
        "One-vs-rest, rescaled to sum to 1": rest / rest.sum(axis=1, keepdims=True),
        "One-vs-one, share of votes": votes.to_numpy() / votes.to_numpy().sum(axis=1, keepdims=True),
    }
    rows = {
        name: (
            p.max(axis=1).mean(),
            np.mean(p.argmax(axis=1) == y),
            ((p - np.eye(10)[y]) ** 2).sum(axis=1).mean(),
        )
        for name, p in outputs.items()
    }
    sums = np.quantile(rest.sum(axis=1), [0.05, 0.95])
    page.section("Calibration").text(
        f"A calibrated model is right as often as it claims. Softmax claims {rows['Softmax'][0]:.0%} "
        f"for its first "
        f"choice, and is right {rows['Softmax'][1]:.0%} of the time. The winner's share of the "
        f"votes averages "
        f"{list(rows.values())[2][0]:.0%}, which says nothing about its chance. One-vs-rest outputs "
        f"do not even "
        f"add up: for nine rows in ten, their sum lies anywhere from {sums[0]:.2f} to {sums[1]:.2f}."
    ).table(pd.DataFrame(rows.values(), list(rows), ["claimed", "right", "Brier score"]))


def code_length(page, train, test, seeds):
    def accuracy(length, seed, decoding):
        fit = gs.multiclass(
            *train, "ecoc", codes="random", length=length, seed=seed, decoding=decoding, **RIDGE
        )
        return np.mean(fit.predict(test[0]) == test[1])

    lengths = [5, 8, 12, 20, 40, 80]
    table = pd.DataFrame(
        {
            decoding: [
                np.mean([accuracy(length, seed, decoding) for seed in range(seeds)]) for length in lengths
            ]
            for decoding in ("loss", "hamming")
        },
        lengths,
    )

    def curves(ax):
        table.plot(ax=ax, logx=True, style=["o-", "s--"], xlabel="Binary fits in the code", ylabel="Accuracy")
        ax.set_xticks(lengths, lengths)
        ax.minorticks_off()
        ax.legend(title="Decoding", frameon=False)

    page.section("Code length").text(
        f"A longer code outvotes more mistakes. Averaged over {seeds} random codes, accuracy goes from "
        f"{table.loss[5]:.1%} with {lengths[0]} fits to {table.loss[20]:.1%} with {lengths[3]}, and "
        f"{table.loss[80]:.1%} with {lengths[-1]}. It levels off because the fits share their mistakes: "
        f"a straight "
        f"boundary suits a random split of the digits poorly. Decoding by loss uses each fit's "
        f"confidence, and "
        f"gains {100 * (table.loss - table.hamming).mean():.1f} points over Hamming's on average."
    ).plot("Accuracy by the length of the code", curves)


def page(scale):
    found, (train, test) = gs.Page("Many classes"), digits(scale)
    calibration(found, strategies(found, train, test), test)
    code_length(found, train, test, max(int(5 * scale), 1))
    return found
