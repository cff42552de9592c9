# Writes survival.json. Run from the project's root: Rscript tests/families/reference/survival.R
suppressMessages(library(survival))
set.seed(3)
n <- 120
d <- data.frame(x = round(rnorm(n), 3), arm = sample(c("a", "b"), n, TRUE))
true <- rweibull(n, 1.5, exp(3 + 0.4 * d$x + 0.5 * (d$arm == "b")))
end <- runif(n, 5, 70)
d$time <- ceiling(pmin(true, end))
d$event <- as.integer(true <= end)
d$entry <- floor(d$time * runif(n, 0, 0.6))
exact <- seq_len(n) %% 4 == 0
d$low <- ifelse(exact | !d$event, d$time, 8 * floor((d$time - 1) / 8))
d$high <- ifelse(d$event, ifelse(exact, d$time, d$low + 8), NA)
d$low[d$low == 0] <- NA
new <- data.frame(x = c(-1, 0.5), arm = c("a", "b"))

described <- function(formula, dist) {
  m <- survreg(formula, d, dist = dist, control = survreg.control(rel.tolerance = 1e-13))
  q <- predict(m, new, type = "uquantile", p = c(0.1, 0.5), se.fit = TRUE)
  back <- if (dist == "gaussian") identity else exp
  list(coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))[1:3]), scale = m$scale, loglik = m$loglik[2],
       quantiles = unname(back(cbind(q$fit, q$fit - qnorm(0.975) * q$se.fit, q$fit + qnorm(0.975) * q$se.fit))),
       survival = unname(1 - psurvreg(20, predict(m, new, type = "lp"), m$scale, dist)))
}
dists <- c("weibull", "lognormal", "loglogistic", "exponential", "gaussian")
km <- survfit(Surv(entry, time, event) ~ 1, d)
turnbull <- survfit(Surv(low, high, type = "interval2") ~ 1, d)
jsonlite::write_json(list(
  data = d, new = new,
  right = sapply(dists, described, formula = Surv(time, event) ~ x + arm, simplify = FALSE),
  interval = sapply(dists[1:2], described, formula = Surv(low, high, type = "interval2") ~ x + arm, simplify = FALSE),
  kaplan_meier = list(time = km$time, survival = km$surv, error = km$std.err),
  turnbull = summary(turnbull, times = c(8, 16, 24, 32, 40))$surv
), "tests/families/reference/survival.json", digits = 12, dataframe = "columns", auto_unbox = TRUE, na = "null")
