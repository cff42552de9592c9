# Writes overdispersed.json. Run from the project's root: Rscript tests/families/reference/overdispersed.R
suppressMessages(library(glmmTMB))
set.seed(4)
n <- 150
d <- data.frame(x = round(runif(n, -1, 1), 3), trials = sample(1:25, n, TRUE))
p <- plogis(-0.5 + d$x)
d$wins <- rbinom(n, d$trials, rbeta(n, 4 * p, 4 * (1 - p)))
d$cost <- round(mgcv::rTweedie(exp(1 + d$x), 1.4, 2), 4)
d$visits <- rnbinom(n, mu = exp(1.5 + d$x), size = 2) * rbinom(n, 1, 0.7)
d$yes <- rbinom(n, 1, 0.5 + 0.2 * d$x)
d$grade <- findInterval(d$x + rlogis(n) * exp(0.5 * d$x), c(-1, 0, 1))

described <- function(m) {
  list(coef = unname(fixef(m)$cond), se = unname(sqrt(diag(vcov(m)$cond))), sigma = sigma(m), loglik = c(logLik(m)))
}
tweedie_fit <- glmmTMB(cost ~ x, d, family = tweedie())
jsonlite::write_json(list(
  data = d,
  tweedie = described(tweedie_fit), power = unname(family_params(tweedie_fit)),
  beta_binomial = described(glmmTMB(cbind(wins, trials - wins) ~ x, d, family = betabinomial())),
  hurdle_negative_binomial = described(glmmTMB(visits ~ x, d, family = truncated_nbinom2(), ziformula = ~1)),
  identity = unname(coef(glm(yes ~ x, binomial("identity"), d, control = glm.control(1e-14, 200)))),
  loglog = -unname(coef(glm(1 - yes ~ x, binomial("cloglog"), d, control = glm.control(1e-14, 200))))
), "tests/families/reference/overdispersed.json", digits = 12, dataframe = "columns", auto_unbox = TRUE)
