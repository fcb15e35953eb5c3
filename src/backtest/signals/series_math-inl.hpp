// Computes every kind of series over one run in each SIMD lane or GPU thread. Both devices compile this text
// without fused multiply-adds, so they compute the same bits.
//
// It is included inside a namespace that defines Vector with its operators, kLoadsInFlight, all (a
// broadcast), load, store, store_fp32, gather, where, abs_of, sqrt_of, log_of and simd_lane_ids.

struct Pair {
  Vector first;
  Vector second;
};

/// Calls use(step, fetch(step)) for `count` steps. Fetches go in groups, which a compiler would not move past
/// stores.
template <int kDirection, class Fetch, class Use>
HEADROOM_HOST_DEVICE void each_step(int step, int count, const Fetch& fetch, const Use& use) {
  for (; count >= kLoadsInFlight; count -= kLoadsInFlight, step += kDirection * kLoadsInFlight) {
    decltype(fetch(0)) fetched[kLoadsInFlight];
    for (int i = 0; i < kLoadsInFlight; ++i) fetched[i] = fetch(step + kDirection * i);
    for (int i = 0; i < kLoadsInFlight; ++i) use(step + kDirection * i, fetched[i]);
  }
  for (; count > 0; --count, step += kDirection) use(step, fetch(step));
}

/// Pointers to one run of a series, and to the same run of its sources.
struct Run {
  HEADROOM_HOST_DEVICE Run(const Series& series, const SeriesTile& tile, int run)
      : shape(tile.shape), first_bar(tile.tile.first_bar(run)), out(tile.start(series.index, run)) {
    for (int i = 0; i < kMostTerms; ++i) {
      sources[i] = tile.start(i < series.term_count ? series.terms[i].series : series.index, run);
      weights[i] = series.terms[i].weight;
    }
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE Vector term(int index, int step) const {
    return load(sources[index] + shape.offset(step));
  }

  template <int kTerms>
  [[nodiscard]] HEADROOM_HOST_DEVICE Vector blend(int step) const {
    Vector sum = all(weights[0]) * term(0, step);
    for (int i = 1; i < kTerms; ++i) sum = sum + all(weights[i]) * term(i, step);
    return sum;
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE Vector bars_at(int step) const {
    return all(first_bar + step) + simd_lane_ids() * all(kRunBars);
  }
  [[nodiscard]] HEADROOM_HOST_DEVICE Vector read(int step) const { return load(out + shape.offset(step)); }
  HEADROOM_HOST_DEVICE void write(int step, Vector value) const { store(value, out + shape.offset(step)); }

  template <class Formula>
  HEADROOM_HOST_DEVICE void write_each(const Formula& formula) const {
    each_step<1>(0, kRunBars, formula, [&](int step, Vector value) { write(step, value); });
  }

  TileShape shape;
  int first_bar;
  double* out;
  const double* sources[kMostTerms] = {};
  double weights[kMostTerms] = {};
};

HEADROOM_HOST_DEVICE inline Vector if_defined(Vector x, Vector yes, Vector no) {
  return where(x == x, yes, no);  // NOLINT(misc-redundant-expression)
}

/// The maximum and the minimum, which are NaN if either operand is.
HEADROOM_HOST_DEVICE inline Vector larger(Vector a, Vector b) { return where(b < a, a, if_defined(a, b, a)); }
HEADROOM_HOST_DEVICE inline Vector smaller(Vector a, Vector b) {
  return all(0) - larger(all(0) - a, all(0) - b);
}

HEADROOM_HOST_DEVICE inline Vector combined(Operation operation, Vector a, Vector b) {
  switch (operation) {
    case Operation::kProduct:
      return a * b;
    case Operation::kQuotient:
      return where(b == all(0), all(NAN), a / b);
    case Operation::kLarger:
      return larger(a, b);
    case Operation::kSmaller:
      return smaller(a, b);
    case Operation::kLargerSize:
      return larger(abs_of(a), abs_of(b));
    case Operation::kSnap:
      return where(abs_of(a) < all(kTieBand) * abs_of(b), all(0), a);
    case Operation::kShare:
      return where(a + b < all(kLeastTotal), all(0), a / (a + b));
    case Operation::kFirstDefined:
      return if_defined(a, a, b);
    case Operation::kLog:
      return log_of(a);
    default:
      return sqrt_of(a);
  }
}

/// A part of a window. Sums are of distances from a centre that lies in the window, so flat prices give 0
/// exactly.
template <Window kWindow>
struct Part {
  static constexpr bool kIsExtreme = kWindow == Window::kHighest || kWindow == Window::kLowest;

  HEADROOM_HOST_DEVICE explicit Part(Vector value)
      : centre(value), total(kIsExtreme ? value : all(0)), plain(all(0)) {}

  HEADROOM_HOST_DEVICE void add(Vector value) {
    const Vector distance = value - centre;
    if constexpr (kWindow == Window::kMean) total = total + distance;
    if constexpr (kWindow == Window::kVariance) total = total + distance * distance;
    if constexpr (kWindow == Window::kHighest) total = larger(total, value);
    if constexpr (kWindow == Window::kLowest) total = smaller(total, value);
  }

  /// In a weighted mean the added value has weight 1, and every other weight rises by 1.
  HEADROOM_HOST_DEVICE void add_older(Vector value) {
    if constexpr (kWindow != Window::kWeightedMean) return add(value);
    plain = plain + (value - centre);
    total = total + plain;
  }

  /// In a weighted mean the added value has weight `length`, and every other weight falls by 1.
  HEADROOM_HOST_DEVICE void add_newer(Vector value, Vector length) {
    if constexpr (kWindow != Window::kWeightedMean) return add(value);
    total = total + (length * (value - centre) - plain);
    plain = plain + (value - centre);
  }

  Vector centre;
  Vector total;
  Vector plain;
};

/// The van Herk-Gil-Werman algorithm: the run is cut into segments of one window's length, and each window
/// joins a suffix of one segment to a prefix of the next. Nothing is subtracted, so no error builds up.
template <Window kWindow, int kTerms = 1>
HEADROOM_HOST_DEVICE void slide(const Run& run, int length) {
  const Vector count = all(length);
  const Vector scale = all(kWindow == Window::kWeightedMean ? 2 / (length * (length + 1.0)) : 1.0 / length);
  const auto source = [&](int step) { return run.blend<kTerms>(step); };
  for (int start = 0; start < kRunBars; start += length) {
    const int steps = lesser(length, kRunBars - start);
    Part<kWindow> older(source(start));
    Part<kWindow> newer = older;
    each_step<-1>(start - 1, length - steps, source,
                  [&](int /*step*/, Vector value) { older.add_older(value); });
    each_step<-1>(start + steps - 1 - length, steps, source, [&](int step, Vector value) {
      run.write(step + length, older.total);
      older.add_older(value);
    });
    const auto both = [&](int step) { return Pair{source(step), run.read(step)}; };
    each_step<1>(start, steps, both, [&](int step, const Pair& fetched) {
      newer.add_newer(fetched.first, count);
      const Vector mean = (newer.total + fetched.second) * scale;
      if constexpr (kWindow == Window::kHighest) {
        run.write(step, larger(newer.total, fetched.second));
      } else if constexpr (kWindow == Window::kLowest) {
        run.write(step, smaller(newer.total, fetched.second));
      } else if constexpr (kWindow == Window::kVariance) {
        const Vector shift = run.term(1, step) - newer.centre;
        run.write(step, larger(mean - shift * shift, all(0)));
      } else {
        run.write(step, newer.centre + mean);
      }
    });
  }
}

HEADROOM_HOST_DEVICE inline void compute_window(const Series& series, const Run& run) {
  static_assert(kMostTerms == 3);
  if (series.window == Window::kMean) return slide<Window::kMean>(run, series.length);
  if (series.window == Window::kVariance) return slide<Window::kVariance>(run, series.length);
  if (series.window == Window::kHighest) return slide<Window::kHighest>(run, series.length);
  if (series.window == Window::kLowest) return slide<Window::kLowest>(run, series.length);
  if (series.term_count == 1) return slide<Window::kWeightedMean, 1>(run, series.length);
  if (series.term_count == 2) return slide<Window::kWeightedMean, 2>(run, series.length);
  slide<Window::kWeightedMean, 3>(run, series.length);
}

/// An FIR filter. Four neighbouring outputs share each load.
HEADROOM_HOST_DEVICE inline void compute_filter(const Run& run, const double* weights, int length) {
  constexpr int kTogether = 4;
  for (int first = 0; first < kRunBars; first += kTogether) {
    Vector sums[kTogether];
    Vector values[kTogether];
    for (int i = 0; i < kTogether; ++i) {
      sums[i] = all(0);
      values[i] = run.term(0, first + i);
    }
    for (int age = 0; age < length; ++age) {
      const Vector weight = all(weights[age]);
      for (int i = 0; i < kTogether; ++i) sums[i] = sums[i] + weight * values[i];
      for (int i = kTogether - 1; i > 0; --i) values[i] = values[i - 1];
      values[0] = run.term(0, first - age - 1);
    }
    for (int i = 0; i < kTogether; ++i) run.write(first + i, sums[i]);
  }
}

/// A smoothing's input and factor. The factor is 1 before the first value, that of a running mean over the
/// first `length` values, and 0 at an undefined value.
template <bool kHasGaps>
HEADROOM_HOST_DEVICE Pair smoothing_input(const Series& series, const Run& run, int step) {
  const Pair steady{run.term(0, step), all(series.constant)};
  if (!kHasGaps && run.first_bar >= series.from + series.length) return steady;
  const Vector seen = kHasGaps ? run.term(1, step) : run.bars_at(step) - all(series.from - 1);
  const Pair next{where(seen < all(1), all(0), steady.first),
                  where(all(series.length) < seen, steady.second, all(1) / larger(seen, all(1)))};
  if (!kHasGaps) return next;
  return {if_defined(next.first, next.first, all(0)), if_defined(next.first, next.second, all(0))};
}

/// Calls use(step, count) with the defined values so far, and returns the last count.
template <class Use>
HEADROOM_HOST_DEVICE Vector count_defined(const Series& series, const Run& run, Vector count,
                                          const Use& use) {
  for (int step = 0; step < kRunBars; ++step) {
    count = count + where(run.bars_at(step) < all(series.from), all(0),
                          if_defined(run.term(0, step), all(1), all(0)));
    use(step, count);
  }
  return count;
}

HEADROOM_HOST_DEVICE inline void write_summary(const Run& run, Vector centre, Vector response, Vector decay) {
  run.write(kCentreRow, centre);
  run.write(kResponseRow, response);
  run.write(kDecayRow, decay);
}

template <bool kHasGaps>
HEADROOM_HOST_DEVICE void summarize_smoothing(const Series& series, const Run& run) {
  const auto input = [&](int step) { return smoothing_input<kHasGaps>(series, run, step); };
  const Vector centre = input(kRunBars - 1).first;
  Vector response = all(0);
  Vector decay = all(1);
  each_step<1>(0, kRunBars, input, [&](int /*step*/, const Pair& next) {
    response = response + next.second * ((next.first - centre) - response);
    decay = decay - next.second * decay;
  });
  write_summary(run, centre, response, decay);
}

/// A smoothing is a scan in three passes: this summary of each run, SeriesTile::chain_runs, and compute_run.
HEADROOM_HOST_DEVICE inline void summarize_run(const Series& series, const SeriesTile& tile, int index) {
  const Run run(series, tile, index);
  if (series.smoothing == Series::Smoothing::kEveryBar) return summarize_smoothing<false>(series, run);
  if (series.smoothing == Series::Smoothing::kDefinedValues) return summarize_smoothing<true>(series, run);
  write_summary(run, all(0), count_defined(series, run, all(0), [](int /*step*/, Vector /*count*/) {}),
                all(1));
}

template <bool kHasGaps>
HEADROOM_HOST_DEVICE void smooth_from(Vector state, const Series& series, const Run& run) {
  each_step<1>(
      0, kRunBars, [&](int step) { return smoothing_input<kHasGaps>(series, run, step); },
      [&](int step, const Pair& next) {
        state = state + next.second * (next.first - state);
        run.write(step, state);
      });
}

HEADROOM_HOST_DEVICE inline void compute_smoothing(const Series& series, const Run& run) {
  const Vector state = load(run.out + run.shape.spare_row() - 1);
  if (series.smoothing == Series::Smoothing::kEveryBar) return smooth_from<false>(state, series, run);
  if (series.smoothing == Series::Smoothing::kDefinedValues) return smooth_from<true>(state, series, run);
  count_defined(series, run, state, [&](int step, Vector count) { run.write(step, count); });
}

HEADROOM_HOST_DEVICE inline void compute_edge(const Series& series, const SeriesTile& tile, const Run& run) {
  const Vector band = all(series.constant);
  const auto edge = [&](int step) {
    const Vector value = run.term(0, step);
    // An average outlasts a gap in its source, and so in the size of its terms.
    const Vector terms = abs_of(run.term(1, step));
    return value + band * where(abs_of(value) < terms, terms, abs_of(value)) +
           all(run.weights[2]) * run.term(2, step);
  };
  if (!series.fp32) return run.write_each(edge);
  double* slot = tile.values + series.index * run.shape.series_size();
  each_step<1>(0, kRunBars, edge, [&](int step, Vector value) {
    store_fp32(value, slot, run.out - slot + run.shape.offset(step));
  });
}

/// Computes one run of any series that is not an input.
HEADROOM_HOST_DEVICE inline void compute_run(const Series& series, const SeriesTile& tile, int index) {
  const Run run(series, tile, index);
  const int length = series.length;
  switch (series.kind) {
    case Series::Kind::kWindow:
      return compute_window(series, run);
    case Series::Kind::kFilter:
      return compute_filter(run, tile.weights + series.from, length);
    case Series::Kind::kSmooth:
      return compute_smoothing(series, run);
    case Series::Kind::kEdge:
      return compute_edge(series, tile, run);
    case Series::Kind::kCombine:
      return run.write_each([&, operation = series.operation](int step) {
        return combined(operation, run.term(0, step), run.term(1, step));
      });
    case Series::Kind::kBlend:
      return run.write_each([&, terms = series.term_count](int step) {
        if (terms == 1) return run.blend<1>(step - length);
        return terms == 2 ? run.blend<2>(step - length) : run.blend<3>(step - length);
      });
    case Series::Kind::kGather:
      return run.write_each(
          [&, candles = tile.candles[series.from].start(series.terms[2].series, 0)](int step) {
            return run.blend<1>(step) + gather(candles, run.sources[1] + run.shape.offset(step));
          });
    case Series::Kind::kSplice:
      return run.write_each([&, from = series.from](int step) {
        return where(run.bars_at(step) < all(from), run.term(0, step), run.term(1, step));
      });
    default:
      return run.write_each([constant = series.constant](int /*step*/) { return all(constant); });
  }
}
