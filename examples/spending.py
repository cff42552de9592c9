"""What do a direct marketer's customers spend? Five questions for the linear model.

    python examples/spending.py DirectMarketing.csv

The comma-separated file has a row for each customer, with the columns in `COLUMNS`.
"""

from __future__ import annotations

import argparse
import sys

import numpy as np
import pandas as pd

import likreg as lr

CUSTOMER = {
    "Age": "Middle",
    "Gender": "Female",
    "OwnHome": "Own",
    "Married": "Married",
    "Location": "Far",
    "Salary": 60_000,
    "Children": 1,
    "History": "Medium",
    "Catalogs": 12,
}
COLUMNS = [*CUSTOMER, "AmountSpent"]


def robust(formula: str, customers: pd.DataFrame) -> lr.Fit:
    """Those who spend more also vary more, so the standard errors must not assume one variance."""
    return lr.ols(formula, customers).with_cov("HC3")


def effect(fit: lr.Fit, label: str, per: float = 1) -> str:
    row = fit.table().loc[label]
    estimate, low, high = per * row[["estimate", "conf_low", "conf_high"]]
    return f"{estimate:+,.2f} (95% interval {low:+,.2f} to {high:+,.2f}, p = {row.p_value:.2g})"


def answer(fit: lr.Fit, label: str) -> str:
    return "Yes." if fit.table().p_value[label] < 0.05 else "The data do not show it."


def catalogs(customers: pd.DataFrame) -> None:
    alone, adjusted = (robust(f"AmountSpent ~ {terms}", customers) for terms in ("Catalogs", "Catalogs + Salary"))
    print("1. Does spending depend on the catalogs sent?")
    print(f"   {answer(alone, 'Catalogs')} Each catalog goes with {effect(alone, 'Catalogs')}.")
    print(f"   At the same salary it is {effect(adjusted, 'Catalogs')}.")
    print("   The firm chose who got catalogs, so this need not be what one more would cause.")


def salary(customers: pd.DataFrame) -> None:
    line, curve = (robust(f"AmountSpent ~ {terms}", customers) for terms in ("Salary", "Salary + I(Salary^2)"))
    print("\n2. How does it depend on salary?")
    print(f"   Each 1,000 of salary goes with {effect(line, 'Salary', 1000)}.")
    print(f"   That line explains {line.r2:.0%} of the variance. Does it bend? {answer(curve, 'I(Salary^2)')}")


def interaction(customers: pd.DataFrame) -> None:
    fit = robust("AmountSpent ~ Salary * Children", customers)
    print("\n3. Do salary and children interact?")
    slope = effect(fit, "Salary", 1000)
    print(f"   {answer(fit, 'Salary:Children')} Without children, 1,000 of salary goes with {slope}.")
    print(f"   Each child changes that by {effect(fit, 'Salary:Children', 1000)}.")


def best_model(customers: pd.DataFrame) -> lr.Fit:
    """On the log scale the spread is nearly constant, which BIC and prediction intervals both assume."""
    terms = " + ".join("log(Salary)" if name == "Salary" else name for name in CUSTOMER)
    best = lr.best_subset(f"log(AmountSpent) ~ {terms}", customers)
    print("\n4. Which subset of the variables predicts the log of spending best?\n")
    print(best)
    return best.fit


def prediction(fit: lr.Fit) -> None:
    typical, low, high = np.exp(fit.predict_interval(pd.DataFrame([CUSTOMER]), "prediction").iloc[0])
    print("\n5. What will this customer spend?")
    print("   " + ", ".join(f"{name} {value}" for name, value in CUSTOMER.items()))
    print(f"   The median of such customers is {typical:,.0f}, and 95% spend between {low:,.0f} and {high:,.0f}.")


def main(path: str) -> None:
    customers = pd.read_csv(path, usecols=COLUMNS)
    # A new customer has no history. That is a level of its own, and no reason to drop the row.
    customers["History"] = customers["History"].fillna("New")
    catalogs(customers)
    salary(customers)
    interaction(customers)
    prediction(best_model(customers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Five questions about customers' spending.")
    parser.add_argument("path", help=f"a CSV file with the columns {', '.join(COLUMNS)}")
    try:
        main(parser.parse_args().path)
    except (lr.LikregError, OSError, ValueError) as error:
        sys.exit(str(error))
