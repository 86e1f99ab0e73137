"""Multiple imputation of the predictors, for `debias`, `discover` and `stability_selection`."""
