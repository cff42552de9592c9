# R's figures for tests/inference/test_prediction.py and tests/inference/test_diagnostics.py. Run from the repository's root.
suppressMessages({library(lmtest); library(car); library(jsonlite)})
credit <- read.csv("likreg/datasets/credit.csv")
first <- function(x) unname(x[1:6])
test <- function(t) c(unname(t$statistic), unname(t$p.value))

describe <- function(fit) {
  linear <- !inherits(fit, "glm")
  link <- predict(fit, credit[1:6, ], se.fit = TRUE)
  out <- list(
    response = first(residuals(fit, "response")), pearson = first(residuals(fit, "pearson")),
    deviance = first(residuals(fit, "deviance")), standardized = first(rstandard(fit)),
    studentized = first(rstudent(fit)), leverage = first(hatvalues(fit)), cooks = first(cooks.distance(fit)),
    link = first(link$fit), link_se = first(link$se.fit), vif = unname(as.matrix(vif(fit))[, 1])
  )
  if (linear) {
    weights <- if (is.null(fit$weights)) 1 else fit$weights[1:6]
    out$prediction <- unname(predict(fit, credit[1:6, ], interval = "prediction", level = 0.9, weights = weights))
  }
  out
}

exact <- glm.control(epsilon = 1e-14, maxit = 100)
fits <- list(
  linear = lm(Balance ~ Limit + Income + Ethnicity + Student, credit),
  weighted = lm(Balance ~ Limit + Income + Ethnicity, credit, weights = Cards),
  poisson = glm(Cards ~ Age + Ethnicity + offset(log(Education)), poisson, credit, control = exact),
  binomial = glm(cbind(Cards, Education) ~ Age + Ethnicity, binomial, credit, control = exact),
  gamma = glm(Limit ~ Income + Ethnicity, Gamma, credit, control = exact)
)
out <- lapply(fits, describe)
out$linear$checks <- rbind(test(resettest(fits$linear)), test(bptest(fits$linear)), test(bgtest(fits$linear)))
out$linear$sums <- c(sum(head(anova(fits$linear)$`Sum Sq`, -1)), deviance(fits$linear))
credit$eta <- predict(fits$binomial)
out$binomial$reset <- anova(fits$binomial, update(fits$binomial, . ~ . + I(eta^2) + I(eta^3)), test = "Rao")$Rao[2]
write_json(out, "tests/inference/reference/diagnostics.json", digits = NA, auto_unbox = TRUE)
