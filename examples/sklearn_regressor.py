"""Raw columns, on which SGDRegressor diverges: `python examples/sklearn_regressor.py`."""

from pathlib import Path

from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import train_test_split

import stepsize

table = stepsize.read(Path(__file__).with_name("diamonds.csv.gz"), target="price")
X, X_test, y, y_test = train_test_split(table.X, table.y, random_state=0)

streamed = stepsize.sklearn.Regressor()
for start in range(0, len(X), 1000):
    streamed.partial_fit(X[start : start + 1000], y[start : start + 1000])

for name, model in {
    "SGDRegressor.fit": SGDRegressor(random_state=0).fit(X, y),
    "Regressor.fit": stepsize.sklearn.Regressor().fit(X, y),
    "Regressor.partial_fit": streamed,
}.items():
    print(f"{name:22} R² {model.score(X_test, y_test):.3g}")
