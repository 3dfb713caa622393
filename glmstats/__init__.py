from glmstats.errors import *
from glmstats.models.fitting import glm, logit, ols, glm_arrays
