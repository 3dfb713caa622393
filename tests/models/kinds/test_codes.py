"""Classifiers made of binary fits, against scikit-learn and worked examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import glmstats as gs
from glmstats.models.kinds import multiclass
from glmstats.models.kinds.multiclass import Decoder

CHOICES = [
    {"strategy": "ovo"},
    {"strategy": "ovr"},
    {"strategy": "ovr", "ties": "accuracy"},
    {"strategy": "ecoc", "ternary": True, "decoding": "hamming"},
    {"strategy": "ecoc", "codes": "random", "ternary": True, "length": 5, "decoding": "minkowski", "p": 3},
    {"strategy": "ecoc", "codes": np.eye(3), "decoding": "euclidean"},
]


@pytest.mark.parametrize(("strategy", "peer"), [("ovo", OneVsOneClassifier), ("ovr", OneVsRestClassifier)])
def test_labels_match_scikit_learn(table, strategy, peer):
    x, y = table[["x", "z", "level"]].to_numpy(), table["count"].clip(0, 3)
    fit = gs.multiclass(x, y, strategy)
    expected = peer(LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)).fit(x, y).predict(x)
    nearest = np.sort(fit.distances(x), axis=1)
    is_clear = (nearest[:, 0] < nearest[:, 1]) | (
        strategy == "ovr"
    )  # its tie among votes is broken otherwise
    assert is_clear.mean() > 0.8
    assert (fit.predict(x) == expected)[is_clear].all()


@pytest.mark.parametrize("options", CHOICES)
def test_separated_classes_classify_new_rows_and_are_saved(options, tmp_path):
    x, y = load_wine(return_X_y=True)
    fit = gs.multiclass(x[::2], y[::2], **options)
    assert "separated" in fit.notes[1]
    assert (fit.predict(x[1::2]) == y[1::2]).mean() > 0.92
    fit.save(tmp_path / "model.json")
    assert gs.load(tmp_path / "model.json").distances(x).equals(fit.distances(x))
    assert gs.load(tmp_path / "model.json").predict(x).equals(fit.predict(x))
    assert not hasattr(fit, "predict_proba")


def test_a_tie_goes_to_the_probability_or_to_the_accuracy():
    logits, codes = logit([[0.9, 0.2], [0.6, 0.4], [0.1, 0.1]]), multiclass.one_vs_rest(3)
    assert Decoder(codes, "hamming").decode(logits).tolist() == [0, 1]
    assert Decoder(codes, "hamming", accuracy=np.array([0.7, 0.8, 0.99])).decode(logits).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("decoding", "expected"),
    [
        ("hamming", [0.5, 2.5]),
        ("manhattan", [0.2 + 0.4 + 0.5, 1.8 + 1.6 + 0.5]),
        ("euclidean", np.sqrt([0.45, 6.05])),
        ("minkowski", np.cbrt([0.197, 10.053])),
        ("loss", -np.log([0.9 * 0.8 * 0.5, 0.1 * 0.2 * 0.5])),
    ],
)
def test_distances_by_hand(decoding, expected):
    decoder = Decoder(np.array([[1.0, -1, 0], [-1, 1, 0]]), decoding, 3)
    assert_allclose(decoder.distances(logit([[0.9], [0.2], [0.75]]))[:, 0], expected)


def test_codes_have_their_known_sizes_and_correct_errors():
    assert [multiclass.exhaustive(4, ternary).shape[1] for ternary in (False, True)] == [7, 25]
    codes = multiclass.exhaustive(5, False)
    assert multiclass.separation(codes) == 8
    flipped = codes.T * np.where(np.arange(15) < 3, -5, 5)[:, None]
    assert Decoder(codes, "hamming").decode(flipped).tolist() == [0, 1, 2, 3, 4]
    assert (multiclass.random(12, False, 20, 1) == multiclass.random(12, False, 20, 1)).all()


def test_a_zero_leaves_a_class_out_and_a_missing_value_a_row(iris):
    fit = gs.multiclass("Species ~ .", iris, "ecoc", codes=[[1, 0], [-1, 1], [-1, -1]])
    assert [each.nobs for each in fit.fits] == [150, 100]
    assert_allclose(fit.params.iloc[:, 1], -gs.logit("Species ~ .", iris[50:]).params)
    assert fit.predict(iris[:2].assign(**{"Sepal.Width": [np.nan, 3]})).isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strategy": "ova"}, "ovo"),
        ({"strategy": "ovo", "decoding": "loss"}, "ecoc"),
        ({"strategy": "ecoc", "codes": [[1], [-1]]}, "each of the 3"),
        ({"strategy": "ecoc", "codes": [[1], [1], [-1]]}, "tells two"),
        ({"strategy": "ecoc", "codes": [[1, 1], [1, -1], [1, 0]]}, "Column 1"),
        ({"strategy": "ecoc", "decoding": "minkowski"}, "go together"),
    ],
)
def test_bad_options_are_refused(iris, options, words):
    with pytest.raises(gs.InputError, match=words):
        gs.multiclass("Species ~ .", iris, **options)
