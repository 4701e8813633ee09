"""Scores payments. The model is fitted to made-up data when the file is loaded."""

from sklearn.linear_model import LogisticRegression

FEATURES = [[20, 0], [45, 0], [80, 1], [300, 0], [900, 1], [1500, 0], [2500, 1], [4000, 1]]
WAS_FRAUD = [0, 0, 0, 0, 1, 1, 1, 1]
MODEL = LogisticRegression().fit(FEATURES, WAS_FRAUD)


def risk(amounts: list[float], abroad: list[bool]) -> list[float]:
    return list(MODEL.predict_proba(list(zip(amounts, abroad, strict=True)))[:, 1])
