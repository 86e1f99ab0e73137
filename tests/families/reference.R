# Writes reference.json, the numbers that test_families_against_r.py compares with. Run it in this folder.
library(survival)
tight <- list(epsilon = 1e-14, maxit = 100)
found <- list()

for (link in c("probit", "cloglog")) {
  found[[link]] <- coef(glm(type ~ ., binomial(link), MASS::Pima.tr, control = tight))
}

housing <- data.frame(data.matrix(MASS::housing[c("Infl", "Type", "Cont")]), MASS::housing[c("Sat", "Freq")])
fit <- MASS::polr(Sat ~ Infl + Type + Cont + offset(Type^2 / 9), housing, Freq, control = list(reltol = 1e-16))
found$ordinal <- c(coef(fit), fit$zeta, deviance(fit))

found$quantile <- sapply(c(0.1, 0.5, 0.9), function(level) quantreg::rq(medv ~ ., level, MASS::Boston)$rho)

# Progression to cancer, with death competing. The times are whole months, so that there are many ties.
blood <- na.omit(mgus2[c("age", "hgb", "mspike", "sex", "ptime", "pstat", "futime", "death")])
blood$time <- ifelse(blood$pstat == 1, blood$ptime, blood$futime)
blood$status <- factor(ifelse(blood$pstat == 1, 1, 2 * blood$death))
rows <- finegray(Surv(time, status) ~ age + hgb + mspike, blood, etype = "1")
for (ties in c("efron", "breslow")) {
  fit <- coxph(Surv(fgstart, fgstop, fgstatus) ~ age + hgb + mspike, rows, fgwt, ties = ties, eps = 1e-11)
  found[[ties]] <- c(coef(fit), 1 - summary(survfit(fit, blood[1, ]), times = c(60, 120, 240))$surv)
}
rows <- finegray(Surv(time, status) ~ age + hgb + mspike + strata(sex), transform(blood, group = sex), etype = "1")
rows$sex <- finegray(Surv(time, status) ~ group + strata(sex), transform(blood, group = sex), etype = "1")$group
found$strata <- coef(coxph(Surv(fgstart, fgstop, fgstatus) ~ age + hgb + mspike + strata(sex), rows, fgwt, eps = 1e-11))
found$aalen_johansen <- summary(survfit(Surv(time, status) ~ 1, blood), times = c(60, 120, 240))$pstate[, 2]

lines <- sapply(found, function(values) paste(sprintf("%.12g", values), collapse = ", "))
writeLines(c("{", paste0(' "', names(found), '": [', lines, "]", collapse = ",\n"), "}"), "reference.json")
