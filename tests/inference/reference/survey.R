# Writes survey.json. Run from the project's root: Rscript tests/inference/reference/survey.R
suppressMessages(library(survey))
set.seed(6)
n <- 120
d <- data.frame(x = round(rnorm(n), 3), a = sample(c("p", "q", "r"), n, TRUE), unit = rep(1:30, each = 4))
d$y <- round(1 + 0.5 * d$x + rnorm(n), 3)
d$w <- round(50 * exp(0.5 * d$y + rnorm(n, 0, 0.3)), 1)
d$yes <- rbinom(n, 1, plogis(d$x))
d$count <- rpois(n, exp(0.5 + 0.4 * d$x))
d$time <- round(exp(d$y), 3)
d$grade <- findInterval(d$y, c(0.5, 1.5))
rows <- svydesign(~1, weights = ~w, data = d)
units <- svydesign(~unit, weights = ~w, data = d)
tight <- glm.control(1e-14, 200)

described <- function(m, k = 4) list(coef = unname(coef(m))[1:k], se = unname(sqrt(diag(vcov(m))))[1:k])
linear <- svyglm(y ~ x + a, rows)
jsonlite::write_json(list(
  data = d,
  normal = described(linear), p_values = unname(coef(summary(linear))[, 4]),
  term = c(regTermTest(linear, ~a)$p),
  mean = described(svymean(~y, rows), 1),
  binomial = described(svyglm(yes ~ x + a, rows, family = quasibinomial(), control = tight)),
  poisson = described(svyglm(count ~ x + a, rows, family = quasipoisson(), control = tight)),
  weibull = described(svysurvreg(Surv(time, yes) ~ x + a, rows)),
  ordinal = described(svyolr(factor(grade) ~ x + a, rows, control = list(reltol = 1e-15)), 3),
  clustered = described(svyglm(yes ~ x + a, units, family = quasibinomial(), control = tight))
), "tests/inference/reference/survey.json", digits = 12, dataframe = "columns", auto_unbox = TRUE)
