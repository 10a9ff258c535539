import threading

import pytest

from xpose_ray.engine.process import Slots


@pytest.mark.parametrize(("kind", "others_go_on"), [("computes", True), ("waits", True), ("alone", False)])
def test_no_batch_begins_while_a_worker_dies_of_a_suspect(kind, others_go_on):
    slots, began = Slots(), threading.Event()
    with pytest.raises(MemoryError), slots.take(kind, 0):
        raise MemoryError

    def another():
        with slots.take("alone", 1):
            began.set()

    threading.Thread(target=another, daemon=True).start()
    assert began.wait(10 if others_go_on else 0.2) == others_go_on
