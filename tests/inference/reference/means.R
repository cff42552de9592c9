# Writes means.json, for the table in anova.json. Run from the project's root: Rscript tests/inference/reference/means.R
suppressMessages({library(emmeans); library(MASS)})
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
d <- as.data.frame(jsonlite::fromJSON("tests/inference/reference/anova.json")$data, stringsAsFactors = TRUE)
d$grade <- ordered(findInterval(d$y, c(0, 1)))
tight <- glm.control(1e-14, 200)

figures <- function(grid, ...) {
  table <- as.data.frame(summary(grid, infer = TRUE, ...))
  at <- which(names(table) == "SE")
  list(estimate = table[[at - 1]], std_error = table$SE, conf_low = table[[at + 2]], conf_high = table[[at + 3]],
       p_value = table$p.value)
}
later <- function(grid, ...) figures(contrast(grid, "revpairwise"), ...)
plain <- lm(y ~ a * b + a * x + c + log(w), d)
by_b <- emmeans(plain, ~ a | b)
counts <- emmeans(glm(count ~ a * c + x + offset(log(w)), poisson, d, control = tight), ~ a,
                  offset = log(mean(d$w)))
gappy <- lm(y ~ a * b + c, subset(d, a != "p" | b != "k"))
ordinal <- polr(grade ~ a + c + x, d, Hess = TRUE, control = list(reltol = 1e-15))
two <- function(...) unlist(anova(...)[2, 5:6], use.names = FALSE)

writeLines(jsonlite::toJSON(digits = 10, auto_unbox = TRUE, na = "null", list(
  means = figures(emmeans(plain, ~ a)),
  by = figures(by_b),
  at = figures(emmeans(plain, ~ a, at = list(x = c(0, 3), b = c("k", "m"))), level = 0.9),
  tukey = later(by_b),
  holm = later(by_b, adjust = "holm"),
  none = later(by_b, adjust = "none"),
  against = figures(contrast(by_b, "trt.vs.ctrl", ref = 2), adjust = "sidak"),
  robust = later(emmeans(plain, ~ a, vcov. = car::hccm(plain, "hc3"))),
  chain = figures(emmeans(lm(y ~ a * b + b * c + c * factor(w) + factor(w) * a + x, d), ~ x, at = list(x = 1:2))),
  counts = figures(counts, type = "response"),
  ratios = later(counts, type = "response"),
  gamma = figures(emmeans(glm(cost ~ a + b, Gamma, d, control = tight), ~ a), type = "response"),
  gappy = figures(emmeans(gappy, ~ a)),
  gappy_pairs = later(emmeans(gappy, ~ c)),
  ordinal = later(emmeans(ordinal, ~ a)),
  f_linear = two(lm(y ~ I(x + w) + a, d), lm(y ~ x + w + a * c, d)),
  f_gamma = two(glm(cost ~ x, Gamma("log"), d, control = tight), glm(cost ~ x + a, Gamma("log"), d, control = tight),
                test = "F"),
  f_quasi = two(glm(count ~ x, quasipoisson, d, control = tight), glm(count ~ x + a, quasipoisson, d, control = tight),
                test = "F"),
  f_curve = two(nls(cost ~ k * exp(r * x), d, list(k = 1, r = 0.3)),
                nls(cost ~ k[a] * exp(r * x), d, list(k = c(1, 1, 1), r = 0.3)))
)), "tests/inference/reference/means.json")
