from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

from driftline import on_processes
from driftline.core.execution.parallel import batch_by_weight, map_batches, use_executor


def test_process_pool_preserves_order():
    with on_processes(2):
        assert list(map_batches(sum, ([index, 1] for index in range(30)))) == list(range(1, 31))


def test_executor_reads_bounded_input():
    batches = count()
    with ThreadPoolExecutor(2) as executor, use_executor(executor, 2):
        assert list(islice(map_batches(str, islice(batches, 1000)), 3)) == ["0", "1", "2"]
    assert next(batches) == 3 + 2 * 2


def test_batch_ends_at_target_weight():
    assert list(batch_by_weight(["ab", "c", "defg", "h"], len, 3)) == [["ab", "c"], ["defg"], ["h"]]
