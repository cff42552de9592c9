# Writes inference.json. Run from the project's root: Rscript tests/inference/reference/inference.R
suppressMessages({library(sandwich); library(lmtest); library(car); library(MASS); library(nnet); library(pscl)})
set.seed(11)
n <- 180
d <- data.frame(x = round(rnorm(n), 3), z = round(runif(n), 3), g = sample(c("a", "b", "c"), n, TRUE),
                firm = sample(1:25, n, TRUE), year = sample(1:14, n, TRUE), w = sample(1:4, n, TRUE))
shock <- rnorm(25)[d$firm] + rnorm(14)[d$year]
d$y <- round(1 + d$x + 0.5 * (d$g == "b") + shock + rt(n, 5), 3)
d$count <- rnbinom(n, mu = exp(0.8 + 0.4 * d$x + 0.3 * shock), size = 4)
d$yes <- rbinom(n, 1, plogis(d$x - d$z + 0.4 * shock))
d$cost <- round(rgamma(n, 3, 3 / exp(0.5 + 0.3 * d$x)), 4)
d$pick <- cut(d$x + rlogis(n), c(-Inf, -0.6, 0.8, Inf), c("p", "q", "r"))
tight <- glm.control(1e-14, 200)
se <- function(v) unname(sqrt(diag(v)))

covariances <- function(m) list(
  HC0 = se(vcovHC(m, "HC0")), HC1 = se(vcovHC(m, "HC1")), HC2 = se(vcovHC(m, "HC2")), HC3 = se(vcovHC(m, "HC3")),
  firm = se(vcovCL(m, d$firm, type = "HC1")), two_way = se(vcovCL(m, d[c("firm", "year")], type = "HC1")),
  two_way_least_eigenvalue = min(eigen(vcovCL(m, d[c("firm", "year")], type = "HC1"))$values),
  HAC = se(NeweyWest(m, lag = 5, prewhite = FALSE)))
linear <- lm(y ~ x + z + g, d)
weighted <- lm(y ~ x + z + g, d, weights = w)
counts <- glm(count ~ x + z + g, poisson, d, control = tight)
logit <- glm(yes ~ x + z + g, binomial, d, control = tight)
probit <- glm(yes ~ x + z + g, binomial("probit"), d, control = tight)
quasi <- glm(count ~ x + z + g, quasipoisson, d, control = tight)
costs <- glm(cost ~ x + z + g, Gamma("log"), d, control = tight)
negbin <- glm.nb(count ~ x + z + g, d, control = tight)
inflated <- zeroinfl(count ~ x + z + g | 1, d, reltol = 1e-14)
choice <- multinom(pick ~ x + g, d, trace = FALSE, reltol = 1e-14, maxit = 1000)
aliased <- lm(y ~ x + z + I(x + z) + g + I(g == "b"), d)
hypothesis <- c("x = 2*z + 1", "gb = gc")
last <- function(table, columns) unname(unlist(table[2, columns]))
terms <- function(table, column) unname(table[-1, column])

figures <- list(
  data = d,
  covariances = lapply(list(linear = linear, weighted = weighted, counts = counts, logit = logit), covariances),
  opg = se(vcovOPG(logit)),
  wald = last(linearHypothesis(linear, hypothesis), c("F", "Pr(>F)")),
  wald_hc3 = last(linearHypothesis(linear, hypothesis, vcov. = vcovHC(linear, "HC3")), c("F", "Pr(>F)")),
  wald_logit = last(linearHypothesis(logit, hypothesis), c("Chisq", "Pr(>Chisq)")),
  lr_logit = last(lrtest(glm(yes ~ I(z + 2 * x) + I(g != "a") + offset(x), binomial, d, control = tight), logit),
                  c("Chisq", "Pr(>Chisq)")),
  score_probit = terms(drop1(probit, test = "Rao"), "Rao score"),
  f_linear = terms(drop1(linear, test = "F"), "F value"),
  f_gamma = Anova(costs, test.statistic = "F")[1:3, "F value"],
  f_aliased = list(df = terms(drop1(aliased, test = "F"), "Df"), f = terms(drop1(aliased, test = "F"), "F value")),
  scaled_deviance = terms(drop1(quasi, test = "Chisq"), "scaled dev."),
  lr_multinomial = Anova(choice)[["LR Chisq"]],
  profile_quasi = unname(suppressMessages(confint(profile(quasi, alpha = 1e-3, del = 0.05, maxsteps = 200)))),
  lr_negbin = 2 * as.numeric(logLik(negbin) - logLik(counts)),
  lr_inflated = 2 * as.numeric(logLik(inflated) - logLik(counts)),
  delta = unname(unlist(deltaMethod(logit, "exp(x) / z")[c("Estimate", "SE")])))
jsonlite::write_json(figures, "tests/inference/reference/inference.json", digits = NA, dataframe = "columns", auto_unbox = TRUE, na = "null")
