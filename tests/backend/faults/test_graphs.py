"""A captured check belongs to its graph, and its fault to the thread that replayed it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import surefoot
from late_faults import Adapter, capture, cuda, enabled, fault, lagging, resident_bytes
from support import ours_only_with_a_graph, served
from surefoot_simulator import active, counting


@pytest.fixture(autouse=True, params=["strict", "deferred"])
def mode(request):
    with lagging(request.param):
        yield request.param


class Server:
    """A captured lookup in a table of ten rows."""

    def __init__(self):
        table, self.ids = torch.arange(10.0).cuda(), cuda([0, 0])
        self.graph = torch.cuda.CUDAGraph()
        with served("aten::index"), torch.cuda.graph(self.graph):
            self.out = table[self.ids]
        self.table = table

    def submit(self, request):
        self.ids.copy_(torch.tensor(request), non_blocking=True)
        self.graph.replay()
        return self.out.clone()

    def accept(self, request):
        """The result, or in strict mode the error that the replay raised."""
        try:
            return self.submit(request)
        except surefoot.BoundsError as error:
            return error


def answer(result):
    if isinstance(result, surefoot.BoundsError):
        return result.value
    try:
        return result.tolist()
    except RuntimeError as error:
        return error.value


@ours_only_with_a_graph
@pytest.mark.parametrize("shared", [False, True], ids=["own_graphs", "one_graph"])
def test_a_fault_goes_to_the_thread_that_replayed(shared, mode):
    requests = [[1, 11], [1, 2], [12, 3], [4, 5]]
    servers = [Server()] * 4 if shared else [Server() for _ in requests]
    threads = [ThreadPoolExecutor(1) for _ in requests]
    results = [
        thread.submit(server.accept, request).result()
        for thread, server, request in zip(threads, servers, requests, strict=True)
    ]
    assert [isinstance(each, Exception) for each in results] == [mode == "strict", False] * 2
    answers = [threads[i].submit(answer, results[i]).result() for i in (3, 1, 2, 0)]
    assert answers == [[4, 5], [1, 2], 12, 11]


def test_a_fault_goes_to_the_task_that_replayed(mode):
    server = Server()

    @surefoot.guard(mode)
    async def request(ids, pauses):
        result = server.accept(ids)
        for _ in range(pauses):
            await asyncio.sleep(0)
        return answer(result)

    async def serve():
        return await asyncio.gather(request([1, 11], 2), request([1, 2], 1))

    assert asyncio.run(serve()) == [11, [1, 2]]


def test_a_fault_outlives_its_graph():
    server = Server()
    with surefoot.guard("off"):  # or strict mode would raise at once
        server.submit([1, 11])
    del server
    with fault(11):
        Server()
        surefoot.check()
    assert answer(Server().submit([1, 2])) == [1, 2]  # perhaps in the same slot


def test_only_a_replay_is_waited_for_and_not_its_device(mode):
    server, side, x = Server(), torch.cuda.Stream(), torch.zeros(1).cuda()
    optimizer = torch.optim.SGD([x.clone().requires_grad_()])
    with counting() as idle:
        optimizer.step()
        surefoot.check()
    with counting() as busy:
        for _ in range(3):
            server.graph.replay()
        with torch.cuda.stream(side):
            x.add_(1)
        optimizer.step()
        surefoot.check()
        is_side_done = side.query()
    assert (idle.host_waits, busy.host_waits) == (0, active() * (3 if mode == "strict" else 1))
    assert not (is_side_done and active())


def test_a_check_leaves_another_threads_capture_whole():
    server, side, graph = Server(), torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def replay():
        with torch.cuda.stream(side):
            server.graph.replay()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(replay).result()
        with torch.cuda.graph(graph):
            doubled = server.table * 2
            pool.submit(surefoot.check).result()
    graph.replay()
    assert doubled[4].item() == 8


def test_a_graphed_module_does_not_train_on_a_bad_batch():
    model = torch.cuda.make_graphed_callables(Adapter().cuda(), (cuda([1, 2]),))
    with fault(10):
        model(cuda([1, 10])).backward()
    assert model.scale.grad is None
    model(cuda([1, 2])).backward()
    assert model.scale.grad.isfinite().all()


def test_a_launch_that_python_does_not_see_is_found_too():
    server = Server()
    server.ids.fill_(11)
    torch._C._CUDAGraph.replay(server.graph)
    with fault(11):
        torch.cuda.synchronize()
        surefoot.check()


def test_slots_are_freed_with_their_graph():
    table, ids = nn.Embedding(10, 4).cuda().requires_grad_(False), cuda([1])

    def capture(graphs):
        for _ in range(graphs):
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                for _ in range(200):
                    table(ids)

    capture(5)
    host = resident_bytes()
    with served("aten::embedding"):
        capture(100)
    assert resident_bytes() - host < 2**22  # the slots of 20,000 calls take 12 MiB


SIZED_BY_A_MASK = {
    "read": lambda x, mask: x[mask],
    "masked_select": lambda x, mask: x.masked_select(mask),
    "write": lambda x, mask: x.__setitem__(mask, x[:2] + 1),
}


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("name", SIZED_BY_A_MASK)
def test_a_mask_in_a_capture_is_refused_with_its_line(name):
    """Stock's error speaks only of an earlier one, and leaves the capture's stream current."""
    x, mask, select = torch.arange(3.0).cuda(), cuda([True, False, True]), SIZED_BY_A_MASK[name]
    with fault("mask", "capture", f"test_graphs.py:{select.__code__.co_firstlineno}"):
        capture(lambda: select(x, mask))
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_a_check_in_one_thread_spares_the_capture_of_another():
    table, ids, graph = torch.arange(4.0).cuda(), cuda([1]), torch.cuda.CUDAGraph()
    with enabled(), ThreadPoolExecutor(1) as watchdog:
        table[ids]
        with torch.cuda.graph(graph):
            out = table[ids]
            watchdog.submit(surefoot.check).result()
        ids.fill_(3)
        graph.replay()
        assert out.tolist() == [3]
