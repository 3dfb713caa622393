# Rewrites r_averages.json: a survey's adjusted risks. Run it from this folder, after generate_designs.R.
suppressMessages({library(survey); library(jsonlite)})
options(survey.lonely.psu = "adjust")
people <- as.data.frame(read_json("r_designs.json", simplifyVector = TRUE)$people)
people$g <- factor(people$g)

# The risk at each level of g, and then the difference between the second and the first.
risks <- function(design) {
  fit <- svyglm(y ~ x, design, family = quasibinomial(), control = glm.control(epsilon = 1e-14, maxit = 100))
  means <- svypredmeans(fit, ~g, predictat = factor(c("a", "b", "c")))
  difference <- svycontrast(means, c(-1, 1, 0))
  list(estimate = unname(c(coef(means), coef(difference))), std_error = unname(c(SE(means), SE(difference))))
}
units <- svydesign(~psu, strata = ~stratum, weights = ~w, fpc = ~units, nest = TRUE, data = people)

write_json(list(
  units = risks(units),
  domain = risks(subset(units, older)),
  rows = risks(svydesign(~1, strata = ~stratum, weights = ~w, data = people))
), "r_averages.json", digits = NA, pretty = TRUE)
