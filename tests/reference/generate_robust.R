# Writes r_robust.json: clubSandwich's answers for cluster errors, and rms's for restricted cubic splines.
# Run it in this folder: Rscript generate_robust.R
suppressMessages({
  library(clubSandwich)
  library(rms)
})

# The final least-squares step, with its rows scaled by the root of the working weights. The prior weights are
# sampling weights, which stay the weights of that step.
clustered <- function(fit, cluster, joint, contrast) {
  root <- sqrt(fit$weights / fit$prior.weights)
  x <- model.matrix(fit) * root
  z <- (fit$linear.predictors + fit$residuals) * root
  step <- lm(z ~ 0 + x, weights = fit$prior.weights)
  v <- vcovCR(step, cluster, type = "CR2")
  tests <- coef_test(step, v)
  htz <- Wald_test(step, diag(ncol(x))[joint, ], v, test = "HTZ")
  # linear_contrast fails under weights in clubSandwich 0.5.8. HTZ of one function is the same t test.
  one <- Wald_test(step, matrix(contrast, 1), v, test = "HTZ")
  list(
    bse = tests$SE, df = tests$df_Satt, pvalues = tests$p_Satt,
    joint = c(htz$Fstat, htz$df_num, htz$df_denom, htz$p_val),
    contrast = c(contrast %*% coef(step), sqrt(contrast %*% v %*% contrast), one$df_denom)
  )
}
exact <- glm.control(epsilon = 1e-14, maxit = 100)
chicks <- as.data.frame(ChickWeight)
epil <- MASS::epil
knots <- function(x, k) as.numeric(suppressWarnings(Hmisc::rcspline.eval(x, nk = k, knots.only = TRUE)))
births <- MASS::birthwt

jsonlite::write_json(list(
  chicks = clustered(glm(weight ~ Time + Diet, gaussian, chicks), chicks$Chick, 3:5, c(0, 2, 1, -1, 0)),
  weighted_chicks = clustered(
    glm(weight ~ Time + Diet, Gamma("log"), chicks, weights = Time + 1, control = exact),
    chicks$Chick, 3:5, c(0, 2, 1, -1, 0)
  ),
  seizures = clustered(
    glm(y ~ lbase + trt + factor(period), poisson, epil, control = exact), epil$subject, 4:6, c(0, 1, 1, 0, 0, 0)
  ),
  fixed_effects = clustered(
    glm(y ~ factor(period) + factor(subject), gaussian, epil), epil$subject, 2:4, c(0, 1, -1, rep(0, 59))
  ),
  weighted_fixed_effects = clustered(
    glm(y ~ factor(period) + factor(subject), gaussian, epil, weights = base + period^2),
    epil$subject, 2:4, c(0, 1, -1, rep(0, 59))
  ),
  weighted_trees = clustered(
    glm(circumference ~ poly(age / 1000, 2, raw = TRUE), gaussian, Orange, weights = as.numeric(as.character(Tree))^2),
    Orange$Tree, 2:3, c(1, 0.5, 0.25)
  ),
  knots = list(
    lwt3 = knots(births$lwt, 3), lwt4 = knots(births$lwt, 4), lwt7 = knots(births$lwt, 7),
    small = knots(births$bwt[1:60], 5), heaped = knots(pmax(births$bwt, 2200), 5),
    heaped_twice = knots(pmin(pmax(births$bwt, 2200), 3800), 4)
  ),
  spline = as.numeric(coef(glm(low ~ rcs(lwt, 4), binomial, births, control = exact)))
), "r_robust.json", digits = 12, pretty = TRUE)
