"""Threads, forks, signals, memory limits and importing."""

import importlib.util
import os
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import native_linux, needs_memory, random_boxes, random_image, random_rois, run_code
from numpy.testing import assert_array_equal

import visionops
from visionops import _kernels
from visionops._core import threads as _threads

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
subprocess = pytest.mark.subprocess


def test_the_thread_setting():
    visionops.set_num_threads(3)
    assert visionops.get_num_threads() == 3
    for bad, error in ((0, ValueError), (10**6, ValueError), (1.5, TypeError)):
        with pytest.raises(error, match="n must be"):
            visionops.set_num_threads(bad)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("units", [1, 2, 9, 1000])
@pytest.mark.parametrize("nanoseconds", [1, 1e6, 1e9])
def test_each_unit_of_a_job_runs_once(threads, units, nanoseconds):
    done = []
    visionops.set_num_threads(threads)
    _threads.run(SimpleNamespace(units=units, nanoseconds=nanoseconds, run=lambda *ends: done.extend(range(*ends))))
    assert sorted(done) == list(range(units))


@pytest.mark.parametrize("error", [MemoryError, KeyError, SystemExit])
def test_the_caller_raises_what_a_helper_raises(error):
    caller, helper_failed = threading.current_thread(), threading.Event()

    def run(start, stop):
        if threading.current_thread() is caller:
            assert helper_failed.wait(60)
        else:
            helper_failed.set()
            raise error

    visionops.set_num_threads(2)
    with pytest.raises(error):
        _threads.run(SimpleNamespace(units=8, nanoseconds=1e7, run=run))


def test_many_python_threads_may_call_at_once(rng, isa):
    image, maps, boxes = (
        random_image(rng, (500, 500, 3), "u1"),
        rng.random((1, 96, 30, 30)),
        random_boxes(rng, 1500, 99, 99),
    )
    rois = random_rois(rng, 50, 1, 30, 30)
    calls = [
        lambda: visionops.rotate(image, 30, "bilinear"),
        lambda: visionops.roi_align(maps, rois, 7),
        lambda: visionops.box_iou(boxes, boxes),
        lambda: visionops.nms(boxes, boxes[:, 0], 0.5),
        lambda: visionops.resize(image, (300, 200), "bicubic"),
    ]
    visionops.set_num_threads(1)
    expected = [call() for call in calls]
    visionops.set_num_threads(3)
    with ThreadPoolExecutor(12) as pool:
        for index, result in enumerate(pool.map(lambda call: call(), calls * 9)):
            assert_array_equal(result, expected[index % len(calls)])


@posix
@subprocess
def test_forking_during_a_call_does_not_hang_the_child():
    run_code("""
        import os, signal, sys, threading, time, numpy as np, visionops
        visionops.set_num_threads(3)
        image = np.random.default_rng(0).random((700, 700, 3), "f4")
        expected = visionops.rotate(image, 30, "bilinear")
        def keep_busy():
            while True:
                visionops.rotate(image, 30, "bilinear")
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                same = (visionops.rotate(image, 30, "bilinear") == expected).all()
                while len(sys._current_frames()) < 2:  # the child has helpers of its own, or the alarm ends it
                    time.sleep(0.001)
                os._exit(0 if same else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@subprocess
def test_calls_still_work_while_the_interpreter_exits():
    code = """
        import atexit, numpy as np, visionops
        visionops.set_num_threads(2)
        atexit.register(lambda: print(visionops.rotate(np.ones((999, 999)), 180, "bilinear").min()))
    """
    assert run_code(code).stdout == "1.0\n"


@native_linux
@pytest.mark.parametrize(
    "call",
    [
        "rotate(np.broadcast_to(0.0, (300, 1000, 1000, 1)), 30, 'bicubic')",
        "roi_align(np.ones((1, 1, 99, 99)), np.array([[0, 0, 0, 99, 99]] * 900), 14, 1, 300)",
        "match_boxes(boxes, boxes)",
        "nms(boxes, boxes[:, 0], 1)",
    ],
    ids=lambda call: call.split("(")[0],
)
def test_ctrl_c_ends_a_long_call(call):
    """Each would take from many seconds to minutes. CPU time does not depend on how busy the machine is."""
    code = f"""
        import os, signal, threading, time, numpy as np, visionops
        signal.signal(signal.SIGINT, signal.default_int_handler)
        visionops.set_num_threads(2)
        boxes = np.random.default_rng(0).random((1_000_000, 4), "f4")
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.process_time()
        try:
            visionops.{call}
        except KeyboardInterrupt:
            time.sleep(0.5)
            print(time.process_time() - start < 3)
    """
    assert run_code(code).stdout == "True\n"


@native_linux
@pytest.mark.parametrize("shape", [(2, 2, 99, 99), (2, 8, 2000, 99)], ids=["whole maps", "swept maps"])
def test_ctrl_c_stops_the_helper_threads_too(shape):
    code = f"""
        import os, signal, sys, threading, time, numpy as np, visionops
        signal.signal(signal.SIGINT, signal.default_int_handler)
        visionops.set_num_threads(2)
        maps = np.ones({shape}, "f4")
        boxes = np.array([[k % len(maps), 0, top, 99, top + 9] for k in range(2000) for top in [k % maps.shape[2]]])
        def interrupt_once_a_helper_works():
            while len(sys._current_frames()) < 3:
                time.sleep(0.01)
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt_once_a_helper_works).start()
        try:
            visionops.roi_align(maps, boxes, 14, 1, 200)
        except KeyboardInterrupt:
            start = time.process_time()
            time.sleep(2)
            print(time.process_time() - start < 1)
    """
    assert run_code(code).stdout == "True\n"


@native_linux
def test_a_failed_allocation_is_an_exception():
    run_code("""
        import re, resource, numpy as np, pytest, visionops
        used = 1024 * int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, resource.RLIM_INFINITY))
        boxes, maps = np.zeros((10**5, 4), "f4"), np.broadcast_to(np.float32(1), (1, 64, 9000, 9000))
        for call in (
            lambda: visionops.warp(boxes, np.eye(3), (10**5, 10**5)),
            lambda: visionops.box_iou(boxes, boxes),
            lambda: visionops.roi_align(maps, np.array([[0, 0, 0, 9000, 9000]]), 7),  # scratch, not output
        ):
            with pytest.raises(MemoryError):
                call()
        assert visionops.rotate(np.ones((9, 9)), 90).all()
    """)


@native_linux
def test_a_helper_that_cannot_start_leaves_the_work_to_the_caller():
    """Somewhere in this range there is room for a thread's stack, and none for its first Python frame."""
    run_code(
        """
        import os, re, resource, signal, threading, numpy as np, visionops
        image = np.ones((2000, 2000), "u1")
        visionops.set_num_threads(1)
        visionops.resize(image, 20)
        visionops.set_num_threads(2)
        threading.stack_size(2**20)
        for room in range(2**20 - 8192, 2**20 + 65536, 4096):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                used = 1024 * int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1])
                resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
                try:
                    os._exit(0 if visionops.resize(image, 20).all() else 1)
                except MemoryError:
                    os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, room
    """,
        env={"OPENBLAS_NUM_THREADS": "1"},
    )  # a child would reuse the stacks of its threads


@native_linux
@needs_memory(4)
def test_more_than_two_to_the_31_elements():
    side = 46_400
    result = visionops.warp(
        np.array([[1, 2], [3, 4]], "u1"), np.diag([side / 2, side / 2, 1]), (side, side), interpolation="nearest"
    )
    assert result.size > 2**31
    assert result[:: side - 1, :: side - 1].tolist() == [[1, 2], [3, 4]]
    for interpolation in ("nearest", "bilinear"):  # and as a source
        small = visionops.warp(result, np.diag([16 / side, 16 / side, 1]), (16, 16), interpolation=interpolation)
        assert_array_equal(small, np.kron([[1, 2], [3, 4]], np.ones((8, 8))))


@subprocess
def test_importing_loads_nothing_heavy():
    run_code("""
        import sys, visionops
        assert not {"torch", "torchvision", "PIL", "onnx", "concurrent.futures"} & set(sys.modules)
        def families():
            sets = "._avx512", "._avx2", "._neon", "._portable"
            return [name.split(".")[2] for name in sys.modules if name.endswith(sets)]
        assert families() == []
        visionops.rotate(__import__("numpy").ones((2, 2)), 30)
        assert families() == ["warp"]
    """)


@subprocess
def test_the_instruction_set_can_be_forced():
    code = "from visionops import _kernels; print(_kernels.active.name)"
    assert run_code(code, env={"VISIONOPS_ISA": "portable"}).stdout == "portable\n"
    assert "VISIONOPS_ISA is 'mmx'" in run_code(code, env={"VISIONOPS_ISA": "mmx"}, check=False).stderr


@subprocess
def test_without_torch_the_plugin_says_what_to_install():
    hide = "import sys; sys.modules['torchvision'] = None; " if importlib.util.find_spec("torchvision") else ""
    assert "pip install 'torchvision" in run_code(hide + "import transforms_plugin", check=False).stderr


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_no_module_brings_the_gil_back(isa):
    for family in ("box", "filter", "pixel", "pool", "warp"):
        getattr(_kernels.active, family)
    assert not sys._is_gil_enabled()
