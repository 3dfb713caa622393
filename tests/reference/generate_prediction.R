# Writes r_prediction.json: R's answers for validation, calibration, penalties and many classes.
# Run it from this folder. It needs MASS, rms, glmnet, ordinal, pROC, sandwich and jsonlite.
suppressMessages({library(rms); library(glmnet)})
set.seed(1)
births <- transform(MASS::birthwt, race = factor(race))
pima <- transform(MASS::Pima.tr, y = as.integer(type == "Yes"))
held <- transform(MASS::Pima.te, y = as.integer(type == "Yes"))

validated <- function(formula, data) {
  found <- validate(lrm(formula, data, x = TRUE, y = TRUE), B = 5000)[, "index.corrected"]
  list(auc = found[["Dxy"]] / 2 + 0.5, brier = found[["B"]], slope = found[["Slope"]])
}

p <- predict(glm(y ~ glu + bmi + ped + age, binomial, pima), held, type = "response")
calibrated <- val.prob(p, held$y, pl = FALSE)

x <- as.matrix(pima[1:7])
strengths <- c(0.1, 0.03, 0.01, 0.003)
tuned <- cv.glmnet(x, pima$y, family = "binomial", alpha = 0.6, lambda = strengths,
                   foldid = (seq_len(nrow(x)) - 1) %% 5 + 1, thresh = 1e-14)
softmax <- glmnet(as.matrix(iris[1:4]), iris$Species, family = "multinomial", alpha = 0.5,
                  lambda = c(0.2, 0.1, 0.02), thresh = 1e-15, maxit = 1e7)

wine <- ordinal::clm(rating ~ temp + contact, data = ordinal::wine, control = list(gradTol = 1e-10))
polr_fit <- MASS::polr(rating ~ temp + contact, ordinal::wine, Hess = TRUE, control = list(reltol = 1e-15))

jsonlite::write_json(list(
  validate_births = validated(low ~ age + lwt + race + smoke + ht + ui, births),
  validate_pima = validated(y ~ npreg + glu + bp + skin + bmi + ped + age, pima),
  held_out = list(
    auc = as.numeric(pROC::auc(held$y, p, quiet = TRUE)), brier = calibrated[["Brier"]], slope = calibrated[["Slope"]],
    z = calibrated[["S:z"]], intercept = coef(glm(held$y ~ offset(qlogis(p)), family = binomial))[[1]],
    auc_error = sqrt(pROC::var(pROC::roc(held$y, p, quiet = TRUE)))
  ),
  cv = list(scores = tuned$cvm, errors = tuned$cvsd, best = tuned$lambda.min, within_one = tuned$lambda.1se,
            path = t(as.matrix(coef(tuned$glmnet.fit)))),
  softmax = predict(softmax, as.matrix(iris[c(1, 51, 101), 1:4]), s = 0.02, type = "response")[, , 1],
  wine = list(estimates = coef(wine), errors = sqrt(diag(vcov(wine))), llf = wine$logLik,
              robust = sqrt(diag(sandwich::sandwich(polr_fit)))[1:2])
), "r_prediction.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
