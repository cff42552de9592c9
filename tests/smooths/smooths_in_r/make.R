# Writes data.csv and expected.json: Rscript make.R, in this folder.
suppressMessages({library(mgcv); library(jsonlite)})
set.seed(1)
n <- 300
d <- data.frame(x = round(runif(n), 3), z = round(rexp(n), 2), hour = round(runif(n, 0, 24), 1), w = round(rnorm(n), 2),
                f = sample(c("a", "b"), n, TRUE), g = sample(15, n, TRUE), trials = sample(3:9, n, TRUE))
curve <- with(d, sin(5 * x) + 0.6 * log(0.3 + z) + 0.5 * cos(2 * pi * hour / 24) + 0.4 * (f == "b") * cos(7 * x))
group <- rnorm(15, 0, 0.5)[d$g]
d$y <- round(curve + group + d$w * d$x^2 + rnorm(n, 0, 0.3 * exp(sin(3 * d$x))), 3)
d$count <- rpois(n, d$trials * exp(curve + group) / 2)
d$share <- rbinom(n, d$trials, plogis(curve))
d$size <- round(rgamma(n, 4, 4 / exp(curve)), 4)
d$grade <- findInterval(2 * curve + rlogis(n), c(-1, 0.5, 2)) + 1
write.csv(d, "data.csv", row.names = FALSE)
d$f <- factor(d$f); d$g <- factor(d$g)
d$X <- scale(d[c("x", "z", "w", "hour")])
new <- transform(d[1:6, ], x = c(-0.2, 0.1, 0.4, 0.7, 0.95, 1.3), hour = c(-3, 0, 5, 12, 23.9, 30))
new$X <- scale(new[c("x", "z", "w", "hour")], attr(d$X, "scaled:center"), attr(d$X, "scaled:scale"))

exact <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))
figures <- function(formula, family = gaussian(), control = exact, ...) {
  fit <- do.call(gam, list(formula, family, d, method = "REML", control = control, ...))
  link <- predict(fit, new, se.fit = TRUE)
  tests <- summary(fit)$s.table
  edf <- if (is.null(tests)) sum(fit$edf) - 1 else tests[, "edf"]
  list(edf = I(unname(edf)), p_value = I(if (!is.null(tests)) unname(tests[, 4]) else numeric()),
       link = as.matrix(link$fit)[, 1], se = as.matrix(link$se.fit)[, 1], deviance = deviance(fit), scale = fit$sig2)
}
expected <- list(
  cr = figures(y ~ f + s(x, bs = "cr") + s(z, bs = "cr", k = 6) + s(w, bs = "cr", k = 5)),
  ps = figures(y ~ s(x, bs = "ps", k = 12) + s(z, bs = "ps")),
  cc = figures(y ~ s(hour, bs = "cc", k = 8) + s(x, bs = "cr")),
  period = figures(y ~ s(hour, bs = "cc", k = 8), knots = list(hour = c(0, 24))),
  knots = figures(y ~ s(x, bs = "cr", k = 5), knots = list(x = c(0.1, 0.3, 0.5, 0.6, 0.9))),
  by_factor = figures(y ~ f + s(x, bs = "cr", by = f)),
  by_number = figures(y ~ s(x, bs = "cr") + s(x, bs = "cr", by = w)),
  weights = figures(y ~ s(x, bs = "cr"), weights = d$trials),
  ridge = figures(y ~ X, paraPen = list(X = list(diag(4)))),
  random = figures(y ~ s(x, bs = "cr") + s(g, bs = "re")),
  poisson = figures(count ~ s(x, bs = "cr") + s(z, bs = "cr") + offset(log(trials)), poisson()),
  poisson_random = figures(count ~ s(x, bs = "cr") + s(z, bs = "cr") + s(g, bs = "re") + offset(log(trials)), poisson()),
  quasi = figures(count ~ s(x, bs = "cr") + s(z, bs = "cr"), quasipoisson(), modifyList(exact, list(scale.est = "pearson"))),
  binomial = figures(cbind(share, trials - share) ~ s(x, bs = "cr") + s(w, bs = "cr"), binomial()),
  gamma = figures(size ~ s(x, bs = "cr") + s(z, bs = "cr"), Gamma("log")),
  negative_binomial = figures(count ~ s(x, bs = "cr") + s(z, bs = "cr"), nb()),
  location_scale = figures(list(y ~ s(x, bs = "cr"), ~ s(x, bs = "cr", k = 6)), gaulss(b = 0))
)
write_json(expected, "expected.json", digits = 9, auto_unbox = TRUE)
