# Writes expected.json: for each formula, R's terms and X'y, on the training rows and on new rows.
# Run it from this folder: Rscript make.R
library(splines)
set.seed(1)
draw <- function(n, spread) data.frame(
  y = round(rnorm(n), 3), x = round(spread * rnorm(n), 3), z = round(rexp(n) + 0.1, 3),
  tied = sample(c(-2:6, 2, 2, 3), n, TRUE), year = sample(1990:2020, n, TRUE),
  a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("u", "v"), n, TRUE),
  c = sample(c("k", "l", "m", "n"), n, TRUE), t = runif(n) > 0.5)
train <- draw(40, 1)
new <- draw(12, 3)
formulas <- c(
  "a*b", "b*a", "a/b", "x:a", "0 + a + b", "a:b - 1", "x*a - a", "x:z + a", "a:b", "b %in% a", "a + b %in% a",
  "(a + b)/x", "(a + b + x)^2", "(a + b + c + x)^3", "a*b*c - a:b:c", "a*c", "c:a + a", "0 + x + a:x", "-1 + x:a + b",
  "x:z + x:a", "x + -1", "x - 1 + 1", "a*poly(x, 2)", "poly(x, 2):poly(z, 2)", "0 + t", "x:t", "t*a", ".", ". - year",
  "x + x:(x > 0)", "poly(x, 3)", "poly(year, 5)", "poly(tied, degree = 4)", "poly(x, 3, raw = TRUE)",
  "bs(x)", "bs(x, df = 6)", "bs(tied, df = 5)", "bs(x, knots = c(-0.5, 1), degree = 2)", "bs(x, df = 3, degree = 1)",
  "0 + bs(x, df = 5, intercept = TRUE)", "bs(x, df = 5, Boundary.knots = c(-1, 1))",
  "ns(x)", "ns(x, 3)", "ns(tied, df = 3)", "ns(x, knots = c(-0.5, 0.5))", "ns(x, df = 4, Boundary.knots = c(-1, 1))",
  "0 + ns(x, df = 4, intercept = TRUE)", "ns(log(z), 2):b", "scale(x)", "scale(x, scale = FALSE)",
  "scale(x, center = FALSE)", "scale(x, center = 2, scale = 3)", "scale(x):scale(z)", "I(-x^2 + 2^-z - 2^z^0.5)", "I(x/z*2 - z - 1)",
  "I(tied %% 3) + I(tied %/% 2)", "I(x > 0 & z < 1 | !t)", "I((x > 0) + (z > 1))", "I(a == 'p') + I(c != 'k')",
  "I(c %in% c('k', 'n')) + I(tied %in% c(2, 3))", "ifelse(x > 0, sqrt(abs(x)), z)", "pmin(x, z, 0.5) + pmax(x, 0)",
  "log(z) + log(z, 3) + log(z, base = z + 1) + log1p(z) + log2(z) + log10(z) + exp(x)",
  "sin(2*pi*x) + cos(x) + atan(x) + tanh(x) + floor(x) + ceiling(x) + sign(x)",
  "relevel(factor(a), ref = 'q')*b", "factor(c, levels = c('n', 'k', 'm', 'l'))", "factor(tied > 2)",
  "cut(x, c(-Inf, -0.5, 0.5, Inf))*b", "cut(year, seq(1990, 2020, by = 10), include.lowest = TRUE)",
  "cut(tied, c(6, 2, -2), right = FALSE, include.lowest = TRUE, labels = c('low', 'high'))",
  "C(factor(a), sum)*x", "C(factor(a), contr.sum)*C(factor(c), 'contr.sum')", "b/C(factor(c), sum)",
  "0 + C(factor(a), sum)*C(factor(b), sum)")
products <- function(model, data, levels) {
  I(c(crossprod(model.matrix(model, model.frame(model, data, xlev = levels)), data$y)))
}
cases <- lapply(setNames(nm = paste("y ~", formulas)), function(formula) suppressWarnings({
  frame <- model.frame(as.formula(formula), train)
  model <- terms(frame)
  levels <- .getXlevels(model, frame)
  levels <- levels[!startsWith(as.character(names(levels)), "C(")]  # listing a factor's levels would drop its contrasts
  list(terms = I(attr(model, "term.labels")), train = products(model, train, levels), new = products(model, new, levels))
}))
jsonlite::write_json(list(train = train, new = new, cases = cases), "expected.json", dataframe = "columns", digits = NA)
