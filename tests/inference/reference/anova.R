# Writes anova.json. Run from the project's root: Rscript tests/inference/reference/anova.R
suppressMessages(library(car))
options(contrasts = c("contr.sum", "contr.poly"))
set.seed(5)
n <- 150
d <- data.frame(x = round(rnorm(n, 1), 3), w = sample(1:4, n, TRUE), a = sample(c("p", "q", "r"), n, TRUE, 3:1),
                b = sample(c("k", "l", "m"), n, TRUE), c = sample(c("u", "v"), n, TRUE))
eta <- 0.3 * d$x + 0.4 * (d$a == "q") - 0.5 * (d$a == "p") * (d$b == "l")
d$y <- round(eta + rnorm(n), 3)
d$count <- rnbinom(n, mu = exp(1 + eta), size = 5)
d$cost <- round(rgamma(n, 3, 3 / exp(eta)), 4)
tight <- glm.control(1e-14, 200)

by_term <- function(table, column) {
  table <- table[!rownames(table) %in% c("(Intercept)", "NULL", "Residuals"), ]
  as.list(setNames(table[[grep(column, names(table))[1]]], rownames(table)))
}
linear <- function(formula, data = d) {
  m <- lm(formula, data, weights = w)
  treated <- local({
    old <- options(contrasts = c("contr.treatment", "contr.poly"))
    on.exit(options(old))
    lm(formula, data, weights = w)
  })
  lapply(list(anova(treated), Anova(treated, type = 2), drop1(m, . ~ .)[-1, ]), by_term, "Sum")
}
general <- function(m, first, column, others, other_column) c(
  list(by_term(anova(m, test = first), column)),
  lapply(2:3, function(type) by_term(Anova(m, type = type, test.statistic = others), other_column)))
counts <- glm(count ~ a * b + a * x, poisson, d, control = tight)
plain <- lm(y ~ a * b + a * x, d)
formulas <- c("y ~ a * b * c", "y ~ a * b * x", "y ~ a / b + c", "y ~ a / b / c", "y ~ 0 + a * b", "y ~ a * poly(x, 2)",
              "y ~ a + a:x + b:x")

writeLines(jsonlite::toJSON(digits = NA, auto_unbox = TRUE, dataframe = "columns", list(
  data = d,
  sum_sq = sapply(formulas, function(f) linear(as.formula(f)), simplify = FALSE),
  empty_cell = linear(y ~ a * b, subset(d, a != "p" | b != "k")),
  poisson = general(counts, "Chisq", "Deviance", "LR", "Chisq"),
  gamma = general(glm(cost ~ a * b + a * x, Gamma("log"), d, control = tight), "F", "^F", "F", "^F"),
  quasipoisson = general(update(counts, family = quasipoisson), "F", "^F", "F", "^F"),
  score = list(by_term(anova(counts, test = "Rao"), "Rao")),
  wald = lapply(2:3, function(type) by_term(Anova(counts, type = type, test.statistic = "Wald"), "Chisq")),
  robust = lapply(2:3, function(type) by_term(Anova(plain, type = type, white.adjust = "hc3"), "^F"))
)), "tests/inference/reference/anova.json")
