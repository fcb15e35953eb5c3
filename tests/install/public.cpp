// Names everything public, as a user's code would. It is compiled and linked, and never run: a name that is
// removed, renamed or moved among its struct's fields fails the build. Add to it, and change nothing in it.
#include <complex>
#include <concepts>
#include <headroom/headroom.hpp>
#include <stdexcept>

using namespace headroom;

namespace {

void use(const auto&... /*values*/) {}

template <class T>
void name_matrices() {
  T* data = nullptr;
  const MatrixView<T> view{
      .data = data, .rows = 1, .columns = 1, .row_stride = 1, .column_stride = 1, .device = {}};
  use(view(0, 0), column_major(data, 1, 1), column_major(data, 1, 1, Device{}), row_major(data, 1, 1),
      row_major(data, 1, 1, Device{}));
  BasicMatrix<T> a(1, 1, Device{});
  use(BasicMatrix<T>(), BasicMatrix<T>(1, 1), a.to(Device{}), a.rows(), a.columns(), a.device(), a.data(),
      a.view(), a(0, 0), a.values());
  write_matrix("", MatrixView<const T>(a));
}

template <class T>
void name_solvers() {
  const MatrixView<const T> a = MatrixView<T>{};
  const MatrixView<T> x;
  const BasicSolution<T> solution = solve(a, a, SolveOptions{});
  const BasicFactorization<T> factors = factorize(a, SolveOptions{});
  use(solution.x, solution.info, solve(a, a), solve_into(a, a, x), solve_into(a, a, x, SolveOptions{}),
      factorize(a), BasicFactorization<T>(a, {}), factors.solve(a), factors.solve(a, SolveCall{}),
      factors.solve_into(a, x), factors.solve_into(a, x, SolveCall{}), factors.info());

  BasicSparseMatrix<T> sparse{.rows = 1, .columns = 1, .row_indices = {}, .column_indices = {}, .values = {}};
  sparse.add(0, 0, T{});
  const BasicSparseSolution<T> found = solve(sparse, a, {}, Storage::kAuto);
  const BasicSparseFactorization<T> kept = factorize(sparse, {}, Storage::kDense);
  use(found.x, found.info.storage, found.info.storage_reason, found.info.factor_bytes, solve(sparse, a),
      factorize(sparse), BasicSparseFactorization<T>(sparse, {}, Storage::kSparse), kept.solve(a),
      kept.solve(a, SolveCall{}), kept.solve_into(a, x), kept.solve_into(a, x, SolveCall{}), kept.info());

  const StackView<T> stack{.first = x, .axes = {StackAxis{.length = 1, .stride = 0}}};
  std::vector<SolveInfo> infos;
  solve_stack(stack, stack, stack);
  solve_stack(stack, stack, stack, SolveOptions{}, &infos);
  const BasicStackFactorization<T> stacked(stack, SolveOptions{});
  stacked.solve_into(stack, stack);
  stacked.solve_into(stack, stack, SolveCall{}, &infos);
  use(stacked.infos(), BasicStackFactorization<T>(stack));

  const BasicLstsqSolution<T> fit = lstsq(a, a, LstsqOptions{});
  use(fit.x, fit.info, lstsq(a, a), slogdet(a), slogdet(a, SolveOptions{}), slogdet(sparse),
      slogdet(sparse, {}, Storage::kAuto), factors.slogdet(), factors.slogdet(SolveCall{}), kept.slogdet(),
      kept.slogdet(SolveCall{}));
  factorize(sparse).refactorize(sparse);
  factorize(sparse).refactorize(sparse, Progress{});
}

template <class... T>
void name_for_types() {
  (name_matrices<T>(), ...);
  (name_solvers<T>(), ...);
}

}  // namespace

static_assert(std::derived_from<Error, std::runtime_error> && std::derived_from<InputError, Error> &&
              std::derived_from<MachineError, Error> && std::derived_from<NoAnswerError, Error> &&
              std::derived_from<SingularError, NoAnswerError> && std::derived_from<Cancelled, Error>);
static_assert(std::same_as<Matrix, BasicMatrix<double>> && std::same_as<Solution, BasicSolution<double>> &&
              std::same_as<Factorization, BasicFactorization<double>> &&
              std::same_as<StackFactorization, BasicStackFactorization<double>> &&
              std::same_as<SparseMatrix, BasicSparseMatrix<double>> &&
              std::same_as<SparseSolution, BasicSparseSolution<double>> &&
              std::same_as<SparseFactorization, BasicSparseFactorization<double>> &&
              std::derived_from<SparseSolveInfo, SolveInfo>);

void name_devices_and_lanes() {
  const Device device = Device::parse("");
  use(Device::cpu(), Device::gpu(), Device::gpu(1), device.is_gpu(), device == Device{}, to_string(device),
      Stream{}, Progress([](double) { return true; }), gpu_count(), version());
  release_gpu_memory();
  const Lane lane = split_lanes({LaneRequest{}}, SplitOptions{}).front();
  use(split_lanes({}), static_cast<bool>(lane), lane.device(), lane.sm_count(), lane.priority(),
      lane.is_isolated(), lane.stream(), lane.stream(1), lane.stream_count());
  lane.synchronize();
  use(Device::Kind::kAuto, Device::Kind::kCpu, Device::Kind::kGpu);
  use(Device{.kind = {}, .index = {}});
  use(Split::kStandard, Split::kFine, Split::kLargeClusters);
  use(LaneRequest{.sms = {}, .share = {}, .priority = {}, .streams = {}});
  use(SplitOptions{.device = {}, .split = {}, .allow_priority_streams = {}});
}

void name_files() {
  use(AnyMatrix(read_any_matrix("")), AnySparseMatrix(read_sparse_matrix("")), read_matrix(""),
      PricesView(read_prices({})), read_prices({}, PriceOptions{}));
  use(PriceOptions::DateOrder::kAuto, PriceOptions::DateOrder::kDayFirst,
      PriceOptions::DateOrder::kMonthFirst);
  use(PriceOptions::Decimal::kAuto, PriceOptions::Decimal::kPoint, PriceOptions::Decimal::kComma);
  use(PriceOptions::Duplicates::kRefuse, PriceOptions::Duplicates::kFirst, PriceOptions::Duplicates::kLast);
  use(PriceOptions::BadPrices::kRefuse, PriceOptions::BadPrices::kDrop, PriceOptions::BadPrices::kFill);
  use(PriceOptions{.date_order = {}, .decimal = {}, .duplicates = {}, .bad_prices = {}, .file_tz = {}});
  use(PricesView{.time = {}, .open = {}, .high = {}, .low = {}, .close = {}, .volume = {}});
  use(Prices{.time = {}, .open = {}, .high = {}, .low = {}, .close = {}, .volume = {}, .notes = {}});
}

void name_symbols_and_clocks() {
  Prices prices = basket_of(read_symbols({}));
  add_series(prices, "", PricesView{});
  use(views_of(read_symbols({}, PriceOptions{})), PriceClock{}.is_naive(), PriceClock{} == PriceClock{});
  use(PriceOptions::DateOrder::kYearFirst, PriceOptions::Adjust::kAuto, PriceOptions::Adjust::kNone);
  use(PriceOptions{.file_tz = {}, .adjust = {}, .symbol = {}, .columns = {}, .extra_columns = {}});
  use(PriceClock{.zone = {}, .offsets = {}, .dates_only = {}});
  use(PriceClock::Offset{.since = {}, .seconds = {}});
  use(NamedColumn{.name = {}, .values = {}});
  use(NamedColumnView{.name = {}, .values = {}});
  use(PricesView{.volume = {}, .clock = {}, .columns = {}, .symbols = {}, .members = {}});
  use(Prices{.notes = {}, .clock = {}, .columns = {}, .symbols = {}, .members = {}});
  use(SymbolPrices{.symbol = {}, .prices = {}});
  use(SymbolView{.symbol = {}, .prices = {}});
}

void name_messages() {
  const OptionError error(Message{.parts = {"", OptionName{.name = {}, .value = {}}}});
  use(static_cast<const InputError&>(error), error.message().text(),
      error.message().text([](const OptionName& option) { return option.name; }));
}

void name_fits_and_determinants() {
  use(Accuracy::kBackward, Singular::kRefuse, Singular::kAllow, Decomposition::kBandedLu, parse_singular(""));
  use(SolveOptions{.estimate_error = {}, .singular = {}});
  use(SolveInfo{.device_reason = {}, .componentwise_error = {}, .singular = {}});
  use(LogDeterminant{.sign = {}, .log_abs = {}});
  use(LstsqOptions{
      .device = {}, .threads = {}, .stream = {}, .lane = {}, .progress = {}, .ridge = {}, .rcond = {}});
  use(LstsqInfo{
      .device = {}, .seconds = {}, .method = {}, .iterations = {}, .rank = {}, .backward_error = {}});
}

void name_solve() {
  name_for_types<double, float, std::complex<double>, std::complex<float>>();
  use(to_string(parse_factor("")), to_string(parse_refine("")), to_string(parse_storage("")),
      to_string(Decomposition{}), parse_accuracy(""));
  use(Factor::kAuto, Factor::kFp8, Factor::kFp16, Factor::kBf16, Factor::kTf32, Factor::kFp16x3,
      Factor::kFp32, Factor::kFp64);
  use(Refine::kAuto, Refine::kClassic, Refine::kGmres);
  use(Accuracy::kStandard, Accuracy::kFull);
  use(Decomposition::kLu, Decomposition::kCholesky, Decomposition::kUnpivotedLu);
  use(SolveOptions{.device = {},
                   .threads = {},
                   .stream = {},
                   .lane = {},
                   .progress = {},
                   .factor = {},
                   .refine = {},
                   .accuracy = {},
                   .estimate_error = {}});
  use(Attempt{.factor = {},
              .decomposition = {},
              .refine = {},
              .reason = {},
              .outcome = {},
              .accepted = {},
              .iterations = {},
              .predicted_iterations = {},
              .seconds = {},
              .residuals = {}});
  use(SolveInfo{.device = {},
                .seconds = {},
                .factor = {},
                .refine = {},
                .iterations = {},
                .backward_error = {},
                .condition_estimate = {},
                .forward_error_bound = {},
                .attempts = {},
                .device_reason = {}});
  use(SolveCall{.transposed = {}, .conjugated = {}, .stream = {}, .progress = {}});
}

void name_sweep() {
  const PricesView prices;
  const Strategy rules = Strategy::named("");
  const std::vector<Parameter> grid{Parameter::parse("")};
  const SweepOptions options;
  const SweepResult result = sweep(prices, rules, grid);
  use(Strategy::named("", ""), sweep(prices, rules, grid, options), result.combination(0), result.pick(0),
      Metrics::kNames, Metrics{}.values(), Trade::kExitNames);
  use(trace(prices, rules, grid), trace(prices, rules, grid, options), walk_forward(prices, rules, grid),
      walk_forward(prices, rules, grid, Windows::parse(""), options));
  use(sweep(prices, rules, grid, options, Spread{}), sweep_shard(prices, rules, grid, options, Shard{}, ""),
      sweep_shard(prices, rules, grid, options, Shard::parse(""), "", Spread{}), Shard{} == Shard{},
      merge({}, read_shards({})));
  use(Fill::kAuto, Fill::kNextOpen, Fill::kClose);
  use(Rounding::kFloor, Rounding::kNearest);
  use(Precision::kFp64, Precision::kFp32);
  use(Replay::kSample, Replay::kFull, Replay::kOff);
  use(Strategy{.long_rule = {},
               .short_rule = {},
               .exit_long = {},
               .exit_short = {},
               .stop_loss = {},
               .take_profit = {},
               .trailing_stop = {},
               .slippage = {}});
  use(Parameter{.name = {}, .values = {}});
  use(Metrics{.trades = {},
              .pnl_sum_pct = {},
              .total_return = {},
              .max_drawdown = {},
              .sharpe = {},
              .sortino = {},
              .win_rate = {},
              .profit_factor = {},
              .exposure = {}});
  use(Drift{.moved_fills = {}, .trade_count = {}, .pnl_bps = {}});
  use(SweepOptions{.fee = {},
                   .fill = {},
                   .rounding = {},
                   .where = {},
                   .tz = {},
                   .session_start = {},
                   .rank_by = {},
                   .top = {},
                   .only_top = {},
                   .precision = {},
                   .gate = {},
                   .check = {},
                   .guards = {},
                   .device = {},
                   .threads = {},
                   .stream = {},
                   .lane = {},
                   .progress = {}});
  use(SweepCheck{.passed = {},
                 .rows = {},
                 .borderline_rows = {},
                 .error = {},
                 .bound = {},
                 .drift = {},
                 .mismatch = {}});
  use(Guards{.deflated_sharpe = {}, .buy_and_hold = {}});
  use(SweepResult{.params = {},
                  .rows = {},
                  .places = {},
                  .ranking = {},
                  .combinations = {},
                  .idle_combinations = {},
                  .total_trades = {},
                  .guards = {},
                  .fill = {},
                  .device = {},
                  .seconds = {},
                  .check = {},
                  .device_reason = {}});
  use(Trade::Exit::kOpen, Trade::Exit::kRule, Trade::Exit::kStopLoss, Trade::Exit::kTrailingStop,
      Trade::Exit::kTakeProfit);
  use(Trade{.side = {},
            .entry_bar = {},
            .entry_price = {},
            .exit = {},
            .exit_bar = {},
            .exit_price = {},
            .profit = {}});
  use(Trace{.first_bar = {}, .equity = {}, .position = {}, .trades = {}, .metrics = {}});
  use(Windows{.count = {}, .train = {}, .test = {}, .expanding = {}});
  use(Fold{
      .train_begin = {}, .test_begin = {}, .test_end = {}, .winner = {}, .in_sample = {}, .test_return = {}});
  use(WalkForward{.folds = {},
                  .out_of_sample = {},
                  .buy_and_hold = {},
                  .combinations = {},
                  .fill = {},
                  .device = {},
                  .seconds = {},
                  .check = {}});
  use(Spread{.devices = {}, .lanes = {}, .resume = {}});
  use(Shard{.index = {}, .count = {}});
  use(ShardResult{.rows = {}, .combinations = {}, .device = {}, .seconds = {}});
  use(StoredSweep{.prices = {}, .strategy = {}, .params = {}, .options = {}});
}

void name_strategies_and_luck() {
  const auto take = [](std::size_t /*symbol*/, const auto& /*result*/) {};
  sweep_each({}, Strategy{}, {}, SweepOptions{}, take);
  sweep_each({}, Strategy{}, {}, SweepOptions{}, take, Spread{});
  walk_forward_each({}, Strategy{}, {}, Windows{}, SweepOptions{}, take);
  use(returns(PricesView{}, Strategy{}, {}), returns(PricesView{}, Strategy{}, {}, SweepOptions{}), rank({}),
      rank({}, SweepOptions{}), Strategy{}.columns(), Strategy{}.columns(""), Spread{}.empty());
  use(Trade::Exit::kMaxBars, Trade::Exit::kFlatAt, Trade::Exit::kDelisted);
  use(Strategy{.slippage = {},
               .max_bars = {},
               .fee = {},
               .size = {},
               .risk = {},
               .leverage = {},
               .funding = {},
               .flat_at = {},
               .reenter = {},
               .score = {},
               .hold = {},
               .rebalance = {}});
  use(Metrics{.exposure = {}, .open_pnl_pct = {}, .cagr = {}, .calmar = {}});
  use(SweepOptions{.progress = {},
                   .start = {},
                   .end = {},
                   .periods_per_year = {},
                   .min_trades = {},
                   .permutations = {},
                   .seed = {},
                   .pbo = {}});
  use(SweepSetting{.first_bar = {}, .end_bar = {}, .tz = {}, .periods_per_year = {}, .exits = {}});
  use(Guards{.buy_and_hold = {}, .held_from = {}});
  use(Luck{.best = {}, .shuffled_bests = {}, .as_good = {}, .p_value = {}, .pbo = {}});
  use(SweepResult{.device_reason = {}, .setting = {}, .notes = {}, .luck = {}, .plateau = {}});
  use(Trade{.profit = {}, .size = {}, .symbol = {}});
  use(Trace{.metrics = {}, .is_sized = {}});
  use(Returns{.bars = {}, .columns = {}});
  use(WalkForward{.check = {}, .setting = {}});
  use(ShardResult{.seconds = {}, .notes = {}});
}

void name_attention() {
  use(attend(AttendBatch{}, AttendOutput{}), attend(AttendBatch{}, AttendOutput{}, AttendOptions{}),
      decode(DecodeBatch{}, DecodeOutput{}), decode(DecodeBatch{}, DecodeOutput{}, AttendOptions{}),
      HeadsView<const void>(HeadsView<void>{}), EntriesView<const void>(EntriesView<void>{}));
  use(ElementType::kBFloat16, ElementType::kFloat16, ElementType::kFloat32);
  use(HeadsView<void>{
      .data = {}, .tokens = {}, .heads = {}, .dim = {}, .token_stride = {}, .head_stride = {}});
  use(AttendBatch{.type = {},
                  .q = {},
                  .k = {},
                  .v = {},
                  .cu_seqlens_q = {},
                  .cu_seqlens_k = {},
                  .device = {},
                  .offsets_device = {},
                  .seqlens_q = {},
                  .seqlens_k = {},
                  .pads_left = {},
                  .block_table = {},
                  .mask = {},
                  .alibi_slopes = {},
                  .sinks = {}});
  use(HeadsView<void>{.head_stride = {}, .entries = {}, .entry_stride = {}});
  use(MaskView{.data = {},
               .bias_type = {},
               .sequence_stride = {},
               .head_stride = {},
               .query_stride = {},
               .key_stride = {}});
  use(AttendOutput{.out = {}, .lse = {}});
  use(AttendWindow{.left = {}, .right = {}});
  use(AttendOptions{.causal = {},
                    .scale = {},
                    .window = {},
                    .softcap = {},
                    .portable = {},
                    .check = {},
                    .device = {},
                    .threads = {},
                    .stream = {},
                    .lane = {},
                    .progress = {}});
  use(AttendCheck{.passed = {}, .rows = {}, .error = {}, .bound = {}, .lse_error = {}, .lse_bound = {}});
  use(AttendResult{.device = {},
                   .method = {},
                   .fallback = {},
                   .seconds = {},
                   .kernel_seconds = {},
                   .check = {},
                   .device_reason = {}});
  use(EntriesView<void>{.data = {},
                        .entries = {},
                        .tokens = {},
                        .heads = {},
                        .dim = {},
                        .entry_stride = {},
                        .token_stride = {},
                        .head_stride = {}});
  use(DecodeBatch{.type = {},
                  .q = {},
                  .k_cache = {},
                  .v_cache = {},
                  .new_k = {},
                  .new_v = {},
                  .cache_seqlens = {},
                  .block_table = {},
                  .device = {},
                  .lengths_device = {},
                  .table_device = {},
                  .rotary_cos = {},
                  .rotary_sin = {},
                  .rotary_type = {},
                  .rotary_interleaved = {},
                  .cache_leftpad = {},
                  .alibi_slopes = {},
                  .sinks = {}});
  use(DecodeOutput{.out = {}, .lse = {}});
}

void name_training() {
  use(attend_backward(AttendBatch{}, AttendUpstream{}, AttendGradients{}),
      attend_backward(AttendBatch{}, AttendUpstream{}, AttendGradients{}, AttendOptions{}));
  use(AttendBatch{.sinks = {}, .dropout_offset = {}});
  use(AttendOptions{.progress = {}, .dropout = {}, .dropout_seed = {}});
  use(AttendUpstream{.out = {}, .lse = {}, .d_out = {}, .d_lse = {}});
  use(BiasGradient{
      .data = {}, .sequence_stride = {}, .head_stride = {}, .query_stride = {}, .key_stride = {}});
  use(AttendGradients{.dq = {}, .dk = {}, .dv = {}, .d_bias = {}, .d_sinks = {}});
}

void name_full_rate() {
  full_rate_linear(LinearLayer{});
  full_rate_linear(LinearLayer{}, FullRateOptions{.stream = {}, .workspace = {}});
  use(full_rate_workspace_bytes(1, 1, 1));
  use(LinearLayer{.type = {},
                  .rows = {},
                  .inputs = {},
                  .outputs = {},
                  .x = {},
                  .weight = {},
                  .bias = {},
                  .out = {},
                  .x_stride = {},
                  .weight_stride = {},
                  .out_stride = {},
                  .device = {}});
  use(GpuProbe{.failures = {},
               .fp64_ratio = {},
               .memory_bus_bits = {},
               .full_rate_flops = {},
               .full_rate_error = {},
               .bf16_error = {}});
}

void name_probe() {
  write_probe("", probe());
  use(compare_probes(read_probe(""), probe(ProbeOptions{})), to_string(ProductType{}), to_string(RateCap{}));
  use(ProductType::kFp64, ProductType::kFp32, ProductType::kTf32, ProductType::kFp16, ProductType::kBf16,
      ProductType::kFp8, ProductType::kInt8);
  use(RateCap::kUnknown, RateCap::kCapped, RateCap::kFull);
  use(ProbeProduct{.type = {},
                   .order = {},
                   .flops = {},
                   .spread = {},
                   .passed = {},
                   .digest = {},
                   .reason = {},
                   .sm_clock_mhz = {},
                   .throttling = {}});
  use(CpuProbe{.name = {}, .threads = {}, .blas = {}, .memory_bandwidth = {}, .products = {}});
  use(IssueRates{
      .fp16_into_fp16 = {}, .fp16_into_fp32 = {}, .bf16_into_fp32 = {}, .tf32_into_fp32 = {}, .spread = {}});
  use(GpuProbe{.index = {},
               .name = {},
               .pci_address = {},
               .compute_capability = {},
               .sm_count = {},
               .memory_bytes = {},
               .memory_bandwidth = {},
               .upload_bandwidth = {},
               .download_bandwidth = {},
               .pageable_upload_bandwidth = {},
               .launch_seconds = {},
               .products = {},
               .rate_cap = {},
               .issue_rates = {},
               .attention_digest = {},
               .driver = {},
               .power_limit_watts = {},
               .max_sm_clock_mhz = {},
               .memory_clock_mhz = {},
               .failures = {}});
  use(Probe{.version = {}, .seconds = {}, .passed = {}, .cpu = {}, .gpus = {}, .notes = {}});
  use(ProbeOptions{.device = {}, .threads = {}, .types = {}, .progress = {}});
  use(ProbeGain{.figure = {}, .before = {}, .after = {}, .gain = {}, .within_noise = {}, .identical = {}});
  use(GpuComparison{.index = {},
                    .name = {},
                    .rate_cap_before = {},
                    .rate_cap_after = {},
                    .gains = {},
                    .attention_identical = {}});
  use(ProbeComparison{.cpu = {}, .gpus = {}, .warnings = {}});
}

void name_payoff() {
  const MatrixView<const double> a;
  const PayoffOptions study;
  use(payoff(a, a), payoff(a, a, SolveOptions{}, study), payoff(PricesView{}, Strategy{}, {}),
      payoff(PricesView{}, Strategy{}, {}, SweepOptions{}, study), payoff(AttendBatch{}),
      payoff(AttendBatch{}, AttendOptions{}, study));
  use(PayoffOptions{.budget = {}, .predict = {}});
  use(PayoffTime{
      .seconds = {}, .low = {}, .high = {}, .runs = {}, .passed = {}, .fitted = {}, .left_out = {}});
  use(PayoffPoint{.size = {}, .generated = {}, .naive = {}, .cpu = {}, .gpu = {}});
  use(PayoffFit{.terms = {}, .median_error = {}, .worst_error = {}});
  use(PayoffFactor{.value = {}, .low = {}, .high = {}, .extrapolated = {}});
  use(PayoffEstimate{.value = {}, .extrapolated = {}});
  use(PayoffHardware{.factor = {}, .break_even = {}, .half_speed_batch = {}});
  use(PayoffGpu{.name = {},
                .predicted = {},
                .warm = {},
                .cold = {},
                .total_factor = {},
                .overhead_seconds = {},
                .start_seconds = {},
                .start_measured = {},
                .limit_factor = {},
                .fit = {}});
  use(RooflinePlace{.device = {},
                    .type = {},
                    .intensity = {},
                    .flops = {},
                    .peak_flops = {},
                    .memory_bandwidth = {},
                    .bound = {}});
  use(Payoff{.engine = {},
             .job = {},
             .size = {},
             .unit = {},
             .device = {},
             .threads = {},
             .seconds = {},
             .passed = {},
             .algorithm_factor = {},
             .gpu = {},
             .naive_fit = {},
             .cpu_fit = {},
             .points = {},
             .curve = {},
             .roofline = {},
             .verdict = {},
             .notes = {},
             .calibration = {}});
}
