"""Every number that decides a status, with its reason.

Lengths are in standard deviations (sd), or on a log scale in log units. Heights are in log density.
"""

import numpy as np

# Floating point.
EPSILON = 2.0**-53  # the relative error of one operation
TINY = 1e-300  # keeps a divisor off zero
HUGE = 1e110  # no parameter is larger, as data stay below 1e100
LOG_RANGE = -700.0, 36.0  # further out on a log scale, a value rounds onto its bound
DIGITS = 15  # that a float always holds
LAST_DIGIT = 10.0**-DIGITS
ROUNDING = 1e-12  # relative, of a sum of many terms
SAME = 1e-9  # relative: results of different routes agree to this
MARGIN = 10.0  # an effect counts once it is this many times what could explain it away
NEGLIGIBLE = 1e-2  # a part this small beside the whole changes no conclusion
SLIGHT = 1e-3  # a relative change that is real, but too small to lead anywhere
NUDGE = 1e-6  # the least relative change that is surely more than rounding
STEP = 1e-4  # of a central difference, whose error is then 1e-8
MOST_ITERATIONS = 60  # of a bisection or the like: more than a float has bits

# Heights.
TIE = 1e-6  # two smooth maxima this close are equally high
NOISY_TIE = 1e-3  # the same where one is a limit, which is found through rounding noise
DIP = 1e-4  # a fall between two points that is more than rounding
LEVEL = 1e-11  # a fall that no density can resolve
SLOPING = 1e-2  # a fall, or a slope over one sd, that is never noise

# Curvature, in a frame whose columns each bend the density by about one.
BEND_RANGE = 5.0  # the factor from one that still counts as calibrated
LEAST_BEND = 1e-6  # of the density's size: far from the top, less is lost in its rounding
MOST_RESCALE = 1e4  # of a column in one try, as a flat density gives no hint of its scale
BRACKET = 1.5  # a column's length is not refined beyond this factor
REACH = 4.0  # the longest column on a log scale
SOFT = 1e-4  # less curvature than this proves no maximum
FAINT = 0.05  # less than this may be the gradient's noise, and is checked against it
UNBENT = 0.1  # a column whose values bend by less was cut short by its reach
SHRUNK = 0.3  # a column that keeps less after elimination is calibrated again
REGROWTH = 1e3  # the stretch for one that keeps nothing measurable
SINGULAR = 1e13  # a direction this much wider than its coordinates is rounding error
NEARLY_SINGULAR = 0.3 * SINGULAR  # where calibration may stop, short of that
LONGEST_STEP = 0.1  # of a difference: beyond it the density may not be quadratic
HESSIAN_ERROR = 30 * EPSILON  # of an entry, for each unit of width over step
FINEST_LOG = 1e-7  # the widest spacing on a log scale at which noise is probed
NOISE_PROBES = np.array([0, -3, 3, 17, -61, 230, -870, 1700, 3100])  # in ulps, unevenly spread
REFINING_STEPS = 2.0 ** np.arange(1, -12, -1)  # for standard errors where rounding is felt

# Newton's method. The decrement is twice the rise that a step promises.
FIRST_LOG_COLUMN = 0.3  # a scale is seldom known better than to 30%
MOST_STEPS, MOST_STALLS = 400, 6  # a stall takes a negligible share of its step
CONVERGED = 1e-8  # the distance left to the top, in sd
STAGNANT = 1e-10  # a decrement this small that no longer falls is rounding
RESTING = 1e-7  # a soft column that promises less is left to its profile
AS_PROMISED = 0.3  # a full step that gains one to two times this share of the decrement is kept
_HALVINGS = [-4, -3, -2, -1, -0.5, 0, 0.5, *range(1, 12), 14, 17, 21, 26, 32]
STEP_SHARES = 0.5 ** np.array(_HALVINGS)  # that the line search tries at once
SADDLE_SHARES = STEP_SHARES[3:14]  # from 2 down to 1/256 sd
ESCAPED = 100.0  # a coordinate that has come this far on a log scale is not coming back
SOUND_RESOLUTION = 3e-5  # an escaped coordinate is taken back to where its ulp is this,
SOUND_TRAVEL, LEAST_RETREAT = 40.0, 16.0  # or to this far from the start, but at least so far
UNDIMINISHED = 0.8  # a rise that keeps this share of itself for each log unit has no bound
MOST_RESTARTS = 8  # from higher points that profiles have seen

# Kinks, walls and creases.
KINK_GAP, WIDER_GAP = 8, 64  # in ulps and in those gaps: a kink's jump is the same across both
KINK_SEARCH = 4.0 ** np.arange(-6, 12)  # the distances at which a slope's turn is sought,
LOG_KINK_SEARCH = KINK_SEARCH[:9]  # which on a log scale stop at 16
SECTIONS = 17  # places at which an interval that holds the turn is cut
FINEST_KINK = 1e-18  # in sd: a kink at zero has no ulp to stop at
NEAREST_WALL = 1e-7  # relative: a calibrated scale below this is the distance to a wall
MOST_DOUBLINGS = 70  # from a few ulps to a million sd, in search of the end of a level top
SMOOTHED = 1e-12, 1e-5  # the noise at which differences are long enough to hide a kink
MOST_ON_CREASES = 60  # coordinates: Shor's method takes steps in proportion, each quadratic
SHOR_STEPS = 150, 200  # for each coordinate, and besides
SHOR_DILATION = 2 / 3  # the frame shrinks to a third across a jump, as Shor advises
SHOR_STRIDES = np.array([1, 2, 3, 4.5, 7, 11, 20, 50, 200, 1e3, 1e4])
SHOR_SLOWER, SHOR_FASTER = 0.95, 1.2  # after one stride overshot; for each two that did not
HULL_POINTS, HULL_STEPS = 20, 10_000  # gradients for each coordinate; steps to find their hull
HULL_MISS = 1e-6  # zero lies within their convex hull up to this
HULL_JITTER = 0.1  # spreads the next ones about the way that is still uphill

# Profiles along a soft column.
SHORTENINGS = 1.0, 0.6, 0.3, 0.1, 0.03  # of a move that has left the stiff coordinates behind
WAY_BACK = 0.3, 0.6, 0.9  # shares of the way that a climb came, to look for a maximum passed over
WAY_ON = 4, 64  # multiples of a move, to look for the end of a level stretch
NEARBY = 1 / 30  # a plateau is level this far from its middle; a quartic's top is not
SADDLE_DISTANCES, SADDLE_WAYS = 10.0 ** np.arange(-6, 2), 8  # for joint moves of soft coordinates
ON_RIDGE = 1e-5  # in sd: a coordinate that moves more along a ridge is not determined
ONWARD_STEPS, LEAST_WAY = 40, 0.02  # Newton's steps to find a joint way on, and its least length
SETTLED = 0.2  # a flat top stays within this many columns when climbed again
LEAST_PUSH = 0.1  # a run on a log scale is at least this long
WIDENED = 20.0  # a column that grows so much in a limit no longer matters there
FAR_OUT = 20.0  # on a log scale: only a spike in the prior still changes the density there
VANISHED = 10.0  # the fall by which a prior rules out an infinity

# Searching. Work is counted, not timed, so that every machine gives the same answer.
MOST_LBFGS_STEPS, LONGEST_LEAP = 200, 30.0  # further on a log scale is the end of floating point
FEASIBLE_SPREADS, FEASIBLE_POINTS = 10.0 ** np.arange(10), 64  # around a start of zero density
MOST_ROUNDS = 3  # of exploration, each from a new best peak
VALUES_READ = 5_000_000  # by one exploration: about a tenth of a second
FEWEST_POINTS, MOST_POINTS = 1000, 6000  # NUTS itself takes some 30,000
LATENT_POINTS, LATENT_CLIMBS = 48, 4  # each of these is an integral; and climbs from the highest
FROM_BEST = 0.7  # the share of points thrown from the best peak; the rest leave from the start
FURTHEST_THROW = 1e5  # in sd: a narrow peak says nothing of where the next one lies
SWARM_STEPS = 40  # of Rprop, in which its step can grow 36,000-fold
SWARM_FASTER, SWARM_SLOWER = 1.3, 0.7  # after a step that rose, and after one that did not
FIRST_SWARM_STEP = 1e-4, 0.2  # its range, in throws: short, so as to stay in a narrow spike
LOG_THROW = 10.0  # what counts as the throw on a log scale
LONGEST_WALK = 12.0  # on a log scale; further out, log-gamma terms are mostly rounding
NEWTON_COST, MOST_CLIMBS = 60, 12  # points for each coordinate: ten steps with their Hessians
STAGES = 1, 4, 8, 12  # Newton's steps between looks at whether a climb is worth going on with
CONTENDER = 10.0  # a peak this far below the best may still hold mass
VALLEY_PLACES = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])  # a narrow peak's is near it
FEW_VALUES, NARROW = 5, 0.05  # a component on fewer, and so much narrower, has collapsed

# EM, which only proposes starts for a mixture.
EM_STARTS, EM_KEPT = 12, 3  # seeded starts, and the best ends that are verified
EM_APART = 0.05  # in sds of the data: ends whose means lie closer are one
EM_VALUES, SEGMENT_BINS = 2000, 200  # bins for EM; for the best cut, which costs their square

# Laplace's approximation.
MOST_DENSE, MOST_ENTRIES = 5000, 50_000_000  # of the factor: its dense block's width; the others
FEW_PROBES = 2e6  # values read, if each latent is moved alone: a few hundredths of a second
FEW_COLOURS = 8  # up to so many, differences of the gradient are as quick as a cut at eta
MOST_READS = 2e7  # by such differences, for one Hessian: a maximum then takes minutes
MOST_SURVEYS = 3  # of which latents are coupled, since that may change with the parameters
MISJUDGED = 1e-4  # in sd: a Hessian that misses a known move by more has lost a coupling
UNCHANGED = 1e-12  # relative: a Hessian whose entries move by less keeps its factor
CONTRACTING = 1e-2  # an old Hessian serves while each of its steps leaves so much of the decrement
DAMPINGS = 10.0 ** np.arange(-3, 12)  # of the diagonal, until a Hessian is positive definite
LATENT_SETTLED = 0.1  # the share by which the sd behind that step may be off
CURVATURE_STEP = 1e-2  # the shortest second difference: its rounding is then 1e-12
TRUNCATION = 1e-7  # the error that a longer one may bring
LATENT_CONVERGED = 1e-20  # the decrement: the log determinant is no better than the mode
WIDEST_LATENT = 100.0  # sd on a log scale, for a latent that its density hardly holds

# The search on such an integral.
INTEGRAL_CONVERGED = 1e-6, 1e-4  # in sd, on small data and large: one last step does the rest
SCORING = 1.5  # the longest step on a log scale
NEAR_TOP = 30.0  # the decrement from which BFGS learns more than a fresh guess knows
JOINED = 1.0  # with one for each coordinate, the fall within which a point belongs to a peak
TIRED = 0.05  # the slope below which a scale that still strides on is tried at its end,
AT_AN_END = 25.0  # which is so far from its start: even a first-order effect is then below SAME
LOOK_INSIDE = 3.0  # from where it left, towards that end: a maximum beyond gains less than TIE
THROWS = 12  # of what had no effect at an end
POOLED = 2.5  # the log units by which a restart shrinks a scale
SMALL_COST = 10_000  # values read, below which each scale gets a restart, and random ones are tried

# Reading off the answer.
ON_EDGE = 1e-7  # in sd: a value this near to an edge, or to zero in a limit, is there
LIMIT_DIGITS = 10  # to which an unbounded density's limit is rounded, if it is as near as ON_RIDGE
GROWING = 1.1  # a value that still grows by this factor along a run is going to infinity

# Profile intervals.
NEAR_BOUND, NEAR_ZERO = 30.0, 80.0  # the log units that floats allow towards each kind of edge
FIRST_GUESS = 1.1  # times the Wald limit, so that one step usually brackets the crossing
DOUBLINGS, FAR_STRIDE = 100, 30  # steps double up to this many times the first, then grow so
FURTHEST_LOG, FURTHEST_SD = 200.0, 1e14  # a profile that has not fallen by then never does
SPRING = 1 / 30  # in sd: the slack that holds a quantity which is no coordinate
MOST_PULLS = 12  # towards one value, each of which can change a quantity twentyfold
STRIDES = 2.0 ** np.arange(47)  # of that spring's goal, as far as FURTHEST_SD
DEEPEST_FALL = 1e6  # stands in for an infinite one, which Brent's method cannot take
EDGE_DECIMALS = 6  # to which such a spring finds an edge
