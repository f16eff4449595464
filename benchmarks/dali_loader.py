"""ImageNet train in DALI's CPU pipeline. It is a large package, so the benchmark runs it only if it is installed."""

from collections.abc import Iterator

import torch
from nvidia.dali import fn, pipeline_def, types

from .loader_jobs import Samples
from .recipes import MEAN, STD


@pipeline_def(device_id=None, num_threads=1, seed=0, exec_async=False, exec_pipelined=False)
def _train(paths: list[str]) -> tuple[object, object]:
    """It decodes only the crop, which is its best case."""
    files, labels = fn.readers.file(files=paths)
    crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3])
    resized = fn.resize(crops, size=[224, 224])
    mean, std = [255 * each for each in MEAN], [255 * each for each in STD]
    images = fn.crop_mirror_normalize(resized, dtype=types.FLOAT, mean=mean, std=std, mirror=fn.random.coin_flip())
    return images, labels


class Loader:
    """It runs in the trainer's process, and lends its own memory, so it has no hand-over."""

    def __init__(self, samples: Samples) -> None:
        self.batches = samples.job.batches
        self.pipeline = _train(list(map(str, samples.sources)), batch_size=samples.job.batch_size)

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        for _ in range(self.batches):
            yield [torch.from_dlpack(output.as_tensor()) for output in self.pipeline.run()]
