import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headroom
from support import DELAY_CYCLES, assert_close, half_batch, random_system, random_walk

SWEEP = {"long": "hma(n) > wma(m)", "params": {"n": range(6, 20), "m": range(6, 20)}}


@pytest.fixture
def lanes(gpu):
    return headroom.split_lanes([8, None], priorities=[1, 0], streams=[1, 2])


@pytest.fixture(params=[0, 1], ids=["small", "rest"])
def lane(lanes, request):
    return lanes[request.param]


@pytest.fixture
def streams_seen(monkeypatch):
    """The stream of each call that reaches an engine."""
    seen, request = [], headroom._native.Request

    def record(device, threads, stream, listener):
        seen.append(stream)
        return request(device, threads, stream, listener)

    monkeypatch.setattr(headroom._native, "Request", record)
    monkeypatch.setattr(headroom._request, "Request", record)
    return seen


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([], {}, "at least one lane"),
        ([0], {}, "cannot be empty"),
        ([0.0, None], {}, "cannot be empty"),
        ([np.int64(-8)], {}, "-8 SMs"),
        ([2**40], {}, "out of range"),
        ([8.0], {}, "from 0 to 1"),
        ([float("nan")], {}, "from 0 to 1"),
        ([0.75, np.float32(0.5)], {}, "add up to 1.25"),
        ([None, None], {}, "only one lane"),
        ([8, None], {"priorities": [1]}, "each of the 2 lanes"),
        ([8, None], {"streams": [1, 0]}, "streams, not 0"),
        ([8], {"split": "coarse"}, "'standard', 'fine', 'large-clusters'"),
        ([8], {"device": "cpu"}, "parts of a GPU"),
    ],
)
def test_bad_arguments_are_named(sizes, options, message):
    with pytest.raises(headroom.InputError, match=message):
        headroom.split_lanes(sizes, **options)


@pytest.mark.parametrize(("sizes", "options"), [(["8"], {}), ([True], {}), ([8], {"priorities": 0.5})])
def test_wrong_types_are_refused(sizes, options):
    with pytest.raises(TypeError, match="not "):
        headroom.split_lanes(sizes, **options)


def test_every_engine_refuses_what_is_no_lane():
    qkv, offsets, _ = half_batch()
    for call in (
        lambda: headroom.solve(np.eye(2), np.ones(2), lane=8),
        lambda: headroom.factorize(np.eye(2), lane=8),
        lambda: headroom.sweep(random_walk(100), **SWEEP, lane=8),
        lambda: headroom.attend(*qkv, offsets, lane=8),
    ):
        with pytest.raises(TypeError, match="split_lanes"):
            call()


def test_a_missing_gpu_is_a_machine_error():
    with pytest.raises(headroom.MachineError):
        headroom.split_lanes([8, None], device=f"gpu:{headroom.gpu_count()}", allow_priority_streams=True)


def test_lanes_report_what_was_granted(lanes):
    fast, bulk = lanes
    assert 8 <= fast.sm_count < bulk.sm_count
    assert (fast.priority, bulk.priority) == (1, 0)
    assert len({0, *fast.streams, *bulk.streams}) == 4
    assert bulk.__cuda_stream__() == (0, bulk.streams[0])
    assert repr(fast) == f"Lane(sm_count={fast.sm_count}, priority=1, is_isolated=True, device='gpu:0')"
    total = fast.sm_count + bulk.sm_count
    quarter, rest = headroom.split_lanes([0.25, 0.75], split="fine")
    assert quarter.sm_count + rest.sm_count == total
    assert abs(quarter.sm_count - total / 4) <= 4
    with pytest.raises(headroom.MachineError, match="would work"):
        headroom.split_lanes([total, 8])


def test_host_input_runs_in_the_lane(lane, streams_seen):
    a, b = random_system((300, 300), (300,))
    qkv, offsets, attended = half_batch()
    table = headroom.sweep(random_walk(3000), **SWEEP, device="cpu")

    def run_engines(**where):
        streams_seen.clear()
        assert_close(headroom.solve(a, b, **where), np.linalg.solve(a, b))
        assert_close(headroom.attend(*qkv, offsets, check=True, **where), attended, 2e-3)
        swept = headroom.sweep(random_walk(3000), **SWEEP, **where)
        assert swept.attrs["device"] == lane.device
        assert swept["trades"].equals(table["trades"])
        assert streams_seen == [lane.streams[0]] * 3

    run_engines(lane=lane)
    with lane:
        run_engines()


def test_another_device_wins_over_a_block_and_clashes_with_the_argument(lanes):
    with lanes[0]:
        assert headroom.factorize(np.eye(2), device="cpu").info.device == "cpu"
    with pytest.raises(headroom.InputError, match="sent to cpu"):
        headroom.factorize(np.eye(2), device="cpu", lane=lanes[0])


def test_factors_keep_their_lane(gpu, streams_seen):
    a, b = random_system((300, 300), (300,))
    fast, bulk = headroom.split_lanes([8, None])
    factors, alive, stream = headroom.factorize(a, lane=fast), weakref.ref(fast), fast.streams[0]
    del fast
    gc.collect()
    assert alive() is not None
    assert_close(factors.solve(b), np.linalg.solve(a, b))
    with bulk:
        assert_close(factors.solve(b), np.linalg.solve(a, b))
    assert streams_seen == [stream, stream, bulk.streams[0]]
    del factors
    gc.collect()
    assert alive() is None


def test_blocks_nest_and_belong_to_their_thread(torch, lanes, streams_seen):
    fast, bulk = lanes

    def current():
        headroom.solve(np.eye(2), np.ones(2))
        assert streams_seen[-1] == torch.cuda.current_stream().cuda_stream
        return streams_seen[-1]

    with fast, ThreadPoolExecutor(1) as other_thread:
        with bulk, pytest.raises(KeyError), fast:
            raise KeyError(current())
        with bulk:
            assert current() == bulk.streams[0]
        assert current() == fast.streams[0]
        assert other_thread.submit(current).result() == 0
    assert current() == 0


def test_threads_can_leave_one_lane_in_any_order(torch, lanes):
    entered, left = threading.Event(), threading.Event()

    def outstay():
        with lanes[0]:
            entered.set()
            left.wait(30)
            inside = torch.cuda.current_stream().cuda_stream
        return inside, torch.cuda.current_stream().cuda_stream

    with ThreadPoolExecutor(1) as other_thread:
        with lanes[0]:
            streams = other_thread.submit(outstay)
            entered.wait(30)
        left.set()
    assert streams.result() == (lanes[0].streams[0], 0)


def test_torch_and_the_engines_run_in_a_lane(torch, lane, streams_seen):
    a, b = random_system((1500, 1500), (1500, 2))
    qkv, offsets, attended = half_batch()
    streams_seen.clear()
    with lane:
        matrix, x = (torch.tensor(array, device="cuda") for array in (a, b))
        assert_close((matrix @ x).cpu().numpy(), a @ b)
        assert_close(headroom.solve(matrix, matrix @ x).cpu().numpy(), b)
        for place in "cuda", "cpu":
            out = headroom.attend(*torch.tensor(qkv, device=place), offsets, check=True)
            assert_close(out.cpu().numpy(), attended, 2e-3)
    assert streams_seen == [lane.streams[0]] * 3


def test_a_block_does_not_wait(torch, lanes):
    fast, bulk = lanes
    torch.cuda._sleep(1)
    with bulk:
        torch.cuda._sleep(10 * DELAY_CYCLES)
        busy = torch.cuda.current_stream()
        with fast:
            torch.cuda._sleep(1)
    fast.synchronize()
    assert not busy.query()
    bulk.synchronize()
    assert busy.query()


def test_repeating_a_split_does_not_wait(torch, lanes):
    headroom.split_lanes([24, None])
    with lanes[1]:
        torch.cuda._sleep(10 * DELAY_CYCLES)
        busy = torch.cuda.current_stream()
    assert headroom.split_lanes([24, None])[0].sm_count >= 24
    assert not busy.query()


@pytest.mark.parametrize("late", ["caller", "lane"])
def test_the_argument_orders_the_lane_with_torchs_stream(torch, lanes, late):
    qkv, offsets, attended = half_batch()
    ready, k, v, offsets = (torch.tensor(array, device="cuda") for array in (*qkv, offsets.astype(np.int32)))
    caller, fast = torch.cuda.Stream(), lanes[0]
    with torch.cuda.stream(caller):
        q = torch.zeros_like(ready)
        headroom.attend(q, k, -v, offsets, lane=fast).cpu()  # Loading kernels and taking memory would wait.
        with fast if late == "lane" else torch.cuda.stream(caller):
            torch.cuda._sleep(5 * DELAY_CYCLES)
        q.copy_(ready)
        out = headroom.attend(q, k, v, offsets, lane=fast)
        assert torch.cuda.current_stream() == caller
        assert not caller.query()
        assert_close(out.cpu().numpy(), attended, 2e-3)


def test_a_solve_in_a_lane_waits_for_torchs_stream(torch, lanes):
    a, b = random_system((200, 200), (200,))
    ready, sides = (torch.tensor(array, device="cuda") for array in (a, b))
    factors = headroom.factorize(ready, lane=lanes[0])
    for solve in factors.solve, lambda late: headroom.solve(ready, late, lane=lanes[0]):
        solve(sides)
        late = torch.zeros_like(sides)
        torch.cuda._sleep(DELAY_CYCLES)
        assert_close(solve(late.copy_(sides)).cpu().numpy(), np.linalg.solve(a, b))


def test_cupy_runs_in_a_lane(lanes, streams_seen):
    cupy = pytest.importorskip("cupy")
    qkv, offsets, attended = half_batch()
    a, b = random_system((200, 200), (200,))
    fast = lanes[0]
    streams_seen.clear()
    with fast:
        assert cupy.cuda.get_current_stream().ptr == fast.streams[0]
        assert_close(headroom.solve(cupy.asarray(a), b).get(), np.linalg.solve(a, b))
    with cupy.cuda.Stream(non_blocking=True) as caller:
        out = headroom.attend(*cupy.asarray(qkv), cupy.asarray(offsets), lane=fast)
        assert cupy.cuda.get_current_stream().ptr == caller.ptr
        assert_close(out.get(), attended, 2e-3)
    assert streams_seen == [fast.streams[0]] * 2


def test_jax_arrays_run_in_a_lane(lanes, streams_seen):
    jax = pytest.importorskip("jax")
    qkv, offsets, attended = half_batch()
    out = headroom.attend(*jax.device_put(qkv), jax.device_put(offsets), lane=lanes[0])
    assert_close(np.asarray(out), attended, 2e-3)
    assert streams_seen[-1] == lanes[0].streams[0]
