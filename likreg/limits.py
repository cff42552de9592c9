"""How large a model and its work may be. Each limit is far above real use, and keeps a refusal quick."""

MAX_LENGTH = 100_000  # characters in a formula
MAX_NESTING = 50  # levels of parentheses, calls and operators
MAX_TERMS = 5_000  # in one expanded formula
MAX_PRODUCTS = 100_000  # pairs of terms multiplied while expanding one formula
MAX_ORDER = 20  # variables in one interaction
MAX_COLUMNS = 5_000  # in one design, whose Gram matrix then takes 200 MB
MAX_LEVELS = 5_000  # in one factor
MAX_RANGE = 5_000  # values in a range such as 1:5
MAX_ID_LEVELS = 1_000  # levels in a factor that has a level for every row
MAX_RESPONSE_LEVELS = 200  # each is a predictor, and the work grows with their square
MAX_SPARSE_LEVELS = 50  # of an unordered response with under five observations a level
MAX_PARAMETERS = 10_000  # over all formulas and levels, or of `mle`: the information then takes 800 MB
MAX_EFFECTS = 30  # random effects for each level of one grouping factor, which have 465 covariance parameters
MAX_CROSSED = 5_000  # random effects outside the largest factor that rows connect, whose dense block takes 200 MB
MAX_ABSORBED_CELLS = 250_000_000  # absorbed levels x columns, each of which has a coefficient on every level: 2 GB
MAX_NODES = 100_000  # points of one quadrature, over all its dimensions
MAX_DEGREE = 25  # of a polynomial or a spline
MAX_SPLINE_WIDTH = 200  # columns of one spline
MAX_SMOOTHS = 100  # in one formula, each of which has a smoothness to search for
MAX_KINKED_CELLS = 500_000_000  # rows x coefficients, for a family with a kink: a dense design of 4 GB
MAX_REFITS = 10_000_000  # in one bootstrap or study
MAX_DRAWN = 4_000_000_000  # responses from one simulation, or 32 GB
MAX_CURVE_PARAMETERS = 50  # named in a nonlinear formula: each row has a Hessian in all of them
