# Writes r_knots.json: the default knots of rms::rcs on tied values. Run it from this folder.
suppressMessages(library(rms))

tallies <- list(
  heap_inside = list(values = 1:11, counts = c(4, 4, 4, 4, 4, 100, 4, 0, 1, 1, 1)),
  two_heaps = list(values = 0:10, counts = c(120, 3, 3, 60, 4, 4, 1, 1, 1, 1, 1)),
  zeros = list(values = 0:20, counts = c(300, rep(6, 20))),
  capped = list(values = 0:20, counts = c(rep(6, 20), 300)),
  both_ends = list(values = 0:12, counts = c(90, rep(3, 11), 70)),
  mostly_zeros = list(values = 0:9, counts = c(150, 14, 9, 8, 6, 4, 3, 3, 2, 2)),
  small = list(values = 1:14, counts = c(1, 1, 2, 1, 9, 20, 9, 1, 2, 1, 1, 1, 1, 1)),
  few_values = list(values = 1:5, counts = c(9, 30, 12, 7, 2))
)
with_knots <- function(tally) {
  x <- rep(tally$values, tally$counts)
  knots <- function(number) {
    tryCatch(suppressWarnings(attr(rcs(x, number), "parms")), error = function(e) numeric())
  }
  c(tally, list(knots = lapply(c(`3` = 3, `4` = 4, `5` = 5), knots)))
}
lines <- vapply(tallies, function(tally) jsonlite::toJSON(with_knots(tally), digits = NA), "")
writeLines(c("{", paste0('"', names(lines), '": ', lines, collapse = ",\n"), "}"), "r_knots.json")
