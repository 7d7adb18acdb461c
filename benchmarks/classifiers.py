"""The classifiers on R's tables, one-hot encoded, in stratified five-fold cross-validation."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr

from .report import publish
from .tables import classification_tasks

LOGISTIC, BASE_RATE = "logistic regression, scaled", "the base rate"
MODELS = {
    "full": pr.GaussianGenerativeClassifier(),
    "full, df=5": pr.GaussianGenerativeClassifier(df=5),
    "tied": pr.GaussianGenerativeClassifier(covariance="tied"),
    "tied, df=5": pr.GaussianGenerativeClassifier(covariance="tied", df=5),
    "naive Bayes": pr.GaussianNaiveBayes(),
    "naive Bayes, df=5": pr.GaussianNaiveBayes(df=5),
    LOGISTIC: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "LDA": LDA(),
    "QDA, scaled, shrinkage=0.1": make_pipeline(
        StandardScaler(), QDA(solver="eigen", shrinkage=0.1)
    ),
    "GaussianNB": GaussianNB(),
    BASE_RATE: DummyClassifier(),
}


def held_out(model, task):
    """The log loss, the accuracy, and the shares of rows given over 0.99, and right so."""
    codes = np.unique(task.y, return_inverse=True)[1]
    proba = cross_val_predict(model, task.X, codes, method="predict_proba")
    right, sure = proba.argmax(axis=1) == codes, proba.max(axis=1) > 0.99
    return log_loss(codes, proba), right.mean(), sure.mean(), (sure & right).mean()


def sweep(tasks):
    scores = {
        name: np.transpose([held_out(model, task) for task in tasks])
        for name, model in MODELS.items()
    }

    def row(name):
        losses, accuracies, sure, sure_and_right = scores[name]
        return [
            name,
            f"{losses.mean():.3f}",
            f"{losses.mean() / scores[LOGISTIC][0].mean():.2f}",
            f"{accuracies.mean():.3f}",
            f"{np.mean(accuracies < scores[BASE_RATE][1] - 0.1):.1%}",
            f"{sure_and_right.sum() / sure.sum():.1%}" if sure.any() else "",
        ]

    header = ["log loss", "over logistic", "accuracy", "failures", "right at 0.99"]
    return [f"{len(tasks)} tables", *header], [row(name) for name in MODELS]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.classifiers", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    out = parser.parse_args().out
    warnings.filterwarnings("ignore", module="sklearn[.]")  # on the tables that they fail
    publish("real_tables", *sweep(list(classification_tasks())), out)


if __name__ == "__main__":
    main()
